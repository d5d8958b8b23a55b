# Two hosts that each have an InfiniBand card and an iWARP card.
networks: [{name: rail1}, {name: rail2}]
hosts:
  - name: node-a
    interfaces: [{name: ib0, addresses: [127.1.0.1/24]}, {name: eth0, addresses: [127.2.0.1/24]}]
    devices:
      - {name: mlx5_0, ports: [{link: ib, network: rail1, interfaces: [ib0]}]}
      - {name: irdma0, ports: [{link: iwarp, network: rail2, interfaces: [eth0]}]}
  - name: node-b
    interfaces: [{name: ib0, addresses: [127.1.0.2/24]}, {name: eth0, addresses: [127.2.0.2/24]}]
    devices:
      - {name: mlx5_0, ports: [{link: ib, network: rail1, interfaces: [ib0]}]}
      - {name: irdma0, ports: [{link: iwarp, network: rail2, interfaces: [eth0]}]}
