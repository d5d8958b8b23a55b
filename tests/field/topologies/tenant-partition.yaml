# A shared InfiniBand cluster with no IPoIB. Index 0 holds limited membership of the default
# partition, in which two such hosts cannot talk. Both are full members of their own, at index 1.
version: 1
hosts:
  - name: near
    interfaces:
      - {name: mgmt0, addresses: [192.0.2.1/24]}
    devices: [{name: mlx5_0, ports: [{link: ib, pkeys: [0x7fff, 0x8005]}]}]
  - name: far
    interfaces:
      - {name: mgmt0, addresses: [192.0.2.2/24]}
    devices: [{name: mlx5_0, ports: [{link: ib, pkeys: [0x7fff, 0x8005]}]}]
