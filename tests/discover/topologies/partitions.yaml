# InfiniBand hosts that have the same partition at different indexes. node-b's card can do little.
hosts:
  - name: node-a
    interfaces:
      - {name: ib0, addresses: [127.1.0.1/24]}
      - {name: ib0.8005, pkey: 0x8005, addresses: [127.5.0.1/24]}
    devices:
      - name: hca0
        ports: [{link: ib, pkeys: [0xffff, 0x8001, 0x8005], interfaces: [ib0, ib0.8005]}]
  - name: node-b
    interfaces:
      - {name: ib0}
      - {name: ib0.8005, pkey: 0x8005, addresses: [127.5.0.2/24]}
    devices:
      - name: hca0
        without: [xrc, atomics]
        ports: [{link: ib, mtu: 2048, interfaces: [ib0, ib0.8005]}]
  - name: unmanaged
    devices: [{name: hca0, ports: [{link: ib, state: init}]}]
