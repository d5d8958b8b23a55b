# Hosts whose limits the suite runs into. Tests start on the first.
hosts:
  - name: usual
    memlock: 8388608
    interfaces: [{name: ib0, addresses: [127.1.0.1/24]}]
    devices: [{name: mlx5_0, ports: [{link: ib, interfaces: [ib0]}]}]
  - name: roomy
    memlock: 1073741824
    interfaces: [{name: ib0, addresses: [127.1.0.2/24]}]
    devices: [{name: mlx5_0, ports: [{link: ib, interfaces: [ib0]}]}]
  - name: cramped
    memlock: 65536
    interfaces: [{name: ib0, addresses: [127.1.0.3/24]}]
    devices: [{name: mlx5_0, ports: [{link: ib, interfaces: [ib0]}]}]
  - name: plain
    memlock: 8388608
    interfaces: [{name: ib0, addresses: [127.1.0.4/24]}]
    devices: [{name: mthca0, without: [srq, xrc, atomics], ports: [{link: ib, interfaces: [ib0]}]}]
  - name: modest
    memlock: 1048576
    interfaces: [{name: ib0, addresses: [127.1.0.5/24]}]
    devices: [{name: mlx5_0, ports: [{link: ib, interfaces: [ib0]}]}]
  - name: hub
    memlock: 8388608
    interfaces: [{name: ib0, addresses: [127.1.0.6/24]}]
    devices: [{name: hfi1_0, without: [pinned-rings], ports: [{link: ib, interfaces: [ib0]}]}]
  - name: cardless
    interfaces: [{name: eth0, addresses: [127.3.0.1/24]}]
