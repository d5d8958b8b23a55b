# One port with two addresses, each in a subnet that the peer has too. The first cannot reach the
# peer, since both hosts are limited members of the default partition. The second can.
version: 1
hosts:
  - name: near
    resolves_to: [192.0.2.1]
    interfaces:
      - {name: mgmt0, addresses: [192.0.2.1/24]}
      - {name: ib0, addresses: [10.1.0.1/24]}
      - {name: ib0.8005, pkey: 0x8005, addresses: [10.5.0.1/24]}
    devices:
      - name: mlx5_0
        ports: [{link: ib, pkeys: [0x7fff, 0x8005], interfaces: [ib0, ib0.8005]}]
  - name: far
    resolves_to: [192.0.2.2]
    interfaces:
      - {name: mgmt0, addresses: [192.0.2.2/24]}
      - {name: ib0, addresses: [10.1.0.2/24]}
      - {name: ib0.8005, pkey: 0x8005, addresses: [10.5.0.2/24]}
    devices:
      - name: mlx5_0
        ports: [{link: ib, pkeys: [0x7fff, 0x8005], interfaces: [ib0, ib0.8005]}]
