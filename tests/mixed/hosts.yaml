# Two hosts with a dual-port card and two with none. All four share an Ethernet.
networks: [{name: rail1}, {name: rail2}]
hosts:
  - name: node-a
    interfaces:
      - {name: eth0, addresses: [127.3.0.1/24]}
      - {name: ib0, addresses: [127.1.0.1/24]}
      - {name: ib1, addresses: [127.2.0.1/24]}
    devices:
      - name: mlx5_0
        ports:
          - {link: ib, network: rail1, interfaces: [ib0]}
          - {link: ib, network: rail2, interfaces: [ib1]}
  - name: node-b
    interfaces:
      - {name: eth0, addresses: [127.3.0.2/24]}
      - {name: ib0, addresses: [127.1.0.2/24]}
      - {name: ib1, addresses: [127.2.0.2/24]}
    devices:
      - name: mlx5_0
        ports:
          - {link: ib, network: rail1, interfaces: [ib0]}
          - {link: ib, network: rail2, interfaces: [ib1]}
  - name: node-c
    interfaces: [{name: eth0, addresses: [127.3.0.3/24]}]
  - name: node-d
    interfaces: [{name: eth0, addresses: [127.3.0.4/24]}]
