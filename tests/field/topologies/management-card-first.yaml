# The first card is a slow Ethernet one for management, which happens to do RoCE. The second is the
# InfiniBand card for data. Both reach the peer, and names give an address with no RDMA.
version: 1
hosts:
  - name: near
    resolves_to: [192.0.2.1]
    interfaces:
      - {name: eno1, addresses: [192.0.2.1/24]}
      - {name: eth0, addresses: [198.51.100.1/24]}
      - {name: ib0, addresses: [10.1.0.1/24]}
    devices:
      - {name: mlx5_0, ports: [{link: roce, network: management, interfaces: [eth0], speed_gbps: 10}]}
      - {name: mlx5_1, ports: [{link: ib, network: data, interfaces: [ib0], speed_gbps: 200}]}
  - name: far
    resolves_to: [192.0.2.2]
    interfaces:
      - {name: eno1, addresses: [192.0.2.2/24]}
      - {name: eth0, addresses: [198.51.100.2/24]}
      - {name: ib0, addresses: [10.1.0.2/24]}
    devices:
      - {name: mlx5_0, ports: [{link: roce, network: management, interfaces: [eth0], speed_gbps: 10}]}
      - {name: mlx5_1, ports: [{link: ib, network: data, interfaces: [ib0], speed_gbps: 200}]}
