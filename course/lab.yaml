# Two hosts on one InfiniBand switch, for the hellos and the final project.
version: 1
hosts:
  - name: node-a
    interfaces: [{name: ib0, addresses: [127.1.0.1/24]}]
    devices: [{name: vb0, ports: [{link: ib, interfaces: [ib0]}]}]
  - name: node-b
    interfaces: [{name: ib0, addresses: [127.1.0.2/24]}]
    devices: [{name: vb0, ports: [{link: ib, interfaces: [ib0]}]}]
