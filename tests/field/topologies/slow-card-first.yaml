# Two RoCE cards that differ only in speed, with the slow one first. Names give an address with no RDMA.
version: 1
hosts:
  - name: near
    resolves_to: [192.0.2.1]
    interfaces:
      - {name: eno1, addresses: [192.0.2.1/24]}
      - {name: eth0, addresses: [198.51.100.1/24]}
      - {name: eth1, addresses: [10.1.0.1/24]}
    devices: &cards
      - {name: mlx5_0, ports: [{link: roce, network: management, interfaces: [eth0], speed_gbps: 25}]}
      - {name: mlx5_1, ports: [{link: roce, network: data, interfaces: [eth1], speed_gbps: 400}]}
  - name: far
    resolves_to: [192.0.2.2]
    interfaces:
      - {name: eno1, addresses: [192.0.2.2/24]}
      - {name: eth0, addresses: [198.51.100.2/24]}
      - {name: eth1, addresses: [10.1.0.2/24]}
    devices: *cards
