# Hosts with two RDMA networks and a management network. Tests start on the first.
networks: [{name: rail1}, {name: rail2}]
hosts:
  - name: node-a
    memlock: 1073741824
    resolves_to: [127.1.0.1, 127.3.0.1]
    interfaces:
      - {name: ib0, addresses: [127.1.0.1/24]}
      - {name: ib1, addresses: [127.2.0.1/24]}
      - {name: eth0, addresses: [127.3.0.1/24]}
    devices:
      - name: card0
        ports:
          - {link: ib, network: rail1, interfaces: [ib0]}
          - {link: ib, network: rail2, interfaces: [ib1]}
  - name: node-b
    memlock: 1073741824
    interfaces:
      - {name: ib0, addresses: [127.1.0.2/24]}
      - {name: ib1, addresses: [127.2.0.2/24]}
      - {name: eth0, addresses: [127.3.0.2/24]}
    devices:
      - name: card0
        ports:
          - {link: ib, network: rail1, interfaces: [ib0]}
          - {link: ib, network: rail2, interfaces: [ib1]}
  - name: node-c
    memlock: 1073741824
    resolves_to: [127.0.1.1]
    interfaces:
      - {name: ib0, addresses: [127.1.0.3/24]}
      - {name: ib1, addresses: [127.2.0.3/24]}
      - {name: eth0, addresses: [127.3.0.3/24]}
    devices:
      - name: card0
        ports:
          - {link: ib, network: rail1, interfaces: [ib0]}
          - {link: ib, network: rail2, interfaces: [ib1]}
