# Three hosts cabled in a ring, with no switch. Each reaches each other by a different card.
version: 1
hosts:
  - name: node0
    interfaces: [{name: eth0, addresses: [10.0.0.1/24]}, {name: eth1, addresses: [10.0.2.2/24]}]
    devices:
      - {name: mlx5_0, ports: [{link: roce, network: cable0, interfaces: [eth0]}]}
      - {name: mlx5_1, ports: [{link: roce, network: cable2, interfaces: [eth1]}]}
  - name: node1
    interfaces: [{name: eth0, addresses: [10.0.1.1/24]}, {name: eth1, addresses: [10.0.0.2/24]}]
    devices:
      - {name: mlx5_0, ports: [{link: roce, network: cable1, interfaces: [eth0]}]}
      - {name: mlx5_1, ports: [{link: roce, network: cable0, interfaces: [eth1]}]}
  - name: node2
    interfaces: [{name: eth0, addresses: [10.0.2.1/24]}, {name: eth1, addresses: [10.0.1.2/24]}]
    devices:
      - {name: mlx5_0, ports: [{link: roce, network: cable2, interfaces: [eth0]}]}
      - {name: mlx5_1, ports: [{link: roce, network: cable1, interfaces: [eth1]}]}
