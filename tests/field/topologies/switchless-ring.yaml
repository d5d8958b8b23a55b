# Four hosts cabled in a ring, with no switch. Each reaches only its two neighbours by RDMA, and all
# by the management network.
version: 1
hosts:
  - name: node0
    resolves_to: [192.0.2.1]
    interfaces:
      - {name: mgmt0, addresses: [192.0.2.1/24]}
      - {name: eth0, addresses: [10.0.0.1/24]}
      - {name: eth1, addresses: [10.0.3.2/24]}
    devices:
      - {name: mlx5_0, ports: [{link: roce, network: cable0, interfaces: [eth0]}]}
      - {name: mlx5_1, ports: [{link: roce, network: cable3, interfaces: [eth1]}]}
  - name: node1
    resolves_to: [192.0.2.2]
    interfaces:
      - {name: mgmt0, addresses: [192.0.2.2/24]}
      - {name: eth0, addresses: [10.0.1.1/24]}
      - {name: eth1, addresses: [10.0.0.2/24]}
    devices:
      - {name: mlx5_0, ports: [{link: roce, network: cable1, interfaces: [eth0]}]}
      - {name: mlx5_1, ports: [{link: roce, network: cable0, interfaces: [eth1]}]}
  - name: node2
    resolves_to: [192.0.2.3]
    interfaces:
      - {name: mgmt0, addresses: [192.0.2.3/24]}
      - {name: eth0, addresses: [10.0.2.1/24]}
      - {name: eth1, addresses: [10.0.1.2/24]}
    devices:
      - {name: mlx5_0, ports: [{link: roce, network: cable2, interfaces: [eth0]}]}
      - {name: mlx5_1, ports: [{link: roce, network: cable1, interfaces: [eth1]}]}
  - name: node3
    resolves_to: [192.0.2.4]
    interfaces:
      - {name: mgmt0, addresses: [192.0.2.4/24]}
      - {name: eth0, addresses: [10.0.3.1/24]}
      - {name: eth1, addresses: [10.0.2.2/24]}
    devices:
      - {name: mlx5_0, ports: [{link: roce, network: cable3, interfaces: [eth0]}]}
      - {name: mlx5_1, ports: [{link: roce, network: cable2, interfaces: [eth1]}]}
