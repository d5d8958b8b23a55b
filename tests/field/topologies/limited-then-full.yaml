# Each port holds the default partition twice: as a limited member at index 0, and as a full one at 1.
version: 1
hosts:
  - name: near
    interfaces:
      - {name: ib0, addresses: [10.1.0.1/24]}
    devices:
      - {name: mlx5_0, ports: [{link: ib, interfaces: [ib0], pkeys: [0x7fff, 0xffff]}]}
  - name: far
    interfaces:
      - {name: ib0, addresses: [10.1.0.2/24]}
    devices:
      - {name: mlx5_0, ports: [{link: ib, interfaces: [ib0], pkeys: [0x7fff, 0xffff]}]}
