# Two hosts with four equal cards each, all of which reach the peer.
version: 1
hosts:
  - name: near
    resolves_to: [192.0.2.1]
    interfaces:
      - {name: mgmt0, addresses: [192.0.2.1/24]}
      - {name: rail0, addresses: [10.1.0.1/24]}
      - {name: rail1, addresses: [10.2.0.1/24]}
      - {name: rail2, addresses: [10.3.0.1/24]}
      - {name: rail3, addresses: [10.4.0.1/24]}
    devices:
      - {name: mlx5_0, ports: [{link: roce, network: rail0, interfaces: [rail0]}]}
      - {name: mlx5_1, ports: [{link: roce, network: rail1, interfaces: [rail1]}]}
      - {name: mlx5_2, ports: [{link: roce, network: rail2, interfaces: [rail2]}]}
      - {name: mlx5_3, ports: [{link: roce, network: rail3, interfaces: [rail3]}]}
  - name: far
    resolves_to: [192.0.2.2]
    interfaces:
      - {name: mgmt0, addresses: [192.0.2.2/24]}
      - {name: rail0, addresses: [10.1.0.2/24]}
      - {name: rail1, addresses: [10.2.0.2/24]}
      - {name: rail2, addresses: [10.3.0.2/24]}
      - {name: rail3, addresses: [10.4.0.2/24]}
    devices:
      - {name: mlx5_0, ports: [{link: roce, network: rail0, interfaces: [rail0]}]}
      - {name: mlx5_1, ports: [{link: roce, network: rail1, interfaces: [rail1]}]}
      - {name: mlx5_2, ports: [{link: roce, network: rail2, interfaces: [rail2]}]}
      - {name: mlx5_3, ports: [{link: roce, network: rail3, interfaces: [rail3]}]}
