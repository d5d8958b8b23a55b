# Two routed rails, with no subnet in common between the hosts.
version: 1
hosts:
  - name: near
    interfaces:
      - {name: rail0, addresses: [10.1.1.1/24]}
      - {name: rail1, addresses: [10.2.1.1/24]}
    devices:
      - {name: mlx5_0, ports: [{link: roce, network: rail0, interfaces: [rail0]}]}
      - {name: mlx5_1, ports: [{link: roce, network: rail1, interfaces: [rail1]}]}
  - name: far
    interfaces:
      - {name: rail0, addresses: [10.1.2.1/24]}
      - {name: rail1, addresses: [10.2.2.1/24]}
    devices:
      - {name: mlx5_0, ports: [{link: roce, network: rail0, interfaces: [rail0]}]}
      - {name: mlx5_1, ports: [{link: roce, network: rail1, interfaces: [rail1]}]}
