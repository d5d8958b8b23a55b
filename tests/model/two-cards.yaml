# Four hosts with two cards each, on separate networks.
networks: [{name: rail1}, {name: rail2}]
hosts:
  - name: node-a
    interfaces: [{name: ib0, addresses: [127.1.0.1/24]}, {name: ib1, addresses: [127.2.0.1/24]}]
    devices:
      - {name: mlx5_0, ports: [{link: ib, network: rail1, interfaces: [ib0]}]}
      - {name: mlx5_1, ports: [{link: ib, network: rail2, interfaces: [ib1]}]}
  - name: node-b
    interfaces: [{name: ib0, addresses: [127.1.0.2/24]}, {name: ib1, addresses: [127.2.0.2/24]}]
    devices:
      - {name: mlx5_0, ports: [{link: ib, network: rail1, interfaces: [ib0]}]}
      - {name: mlx5_1, ports: [{link: ib, network: rail2, interfaces: [ib1]}]}
  - name: node-c
    interfaces: [{name: ib0, addresses: [127.1.0.3/24]}, {name: ib1, addresses: [127.2.0.3/24]}]
    devices:
      - {name: mlx5_0, ports: [{link: ib, network: rail1, interfaces: [ib0]}]}
      - {name: mlx5_1, ports: [{link: ib, network: rail2, interfaces: [ib1]}]}
  - name: node-d
    interfaces: [{name: ib0, addresses: [127.1.0.4/24]}, {name: ib1, addresses: [127.2.0.4/24]}]
    devices:
      - {name: mlx5_0, ports: [{link: ib, network: rail1, interfaces: [ib0]}]}
      - {name: mlx5_1, ports: [{link: ib, network: rail2, interfaces: [ib1]}]}
