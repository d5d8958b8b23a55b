# One card has XRC and the other has not; each process may pin the usual 8 MiB.
hosts:
  - name: able
    memlock: 8MiB
    interfaces: [{name: ib0, addresses: [127.1.0.1/24]}]
    devices: [{name: hca0, ports: [{link: ib, interfaces: [ib0]}]}]
  - name: plain
    memlock: 8MiB
    interfaces: [{name: ib0, addresses: [127.1.0.2/24]}]
    devices: [{name: hca0, without: [xrc], ports: [{link: ib, interfaces: [ib0]}]}]
