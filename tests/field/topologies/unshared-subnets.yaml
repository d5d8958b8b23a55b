# Two InfiniBand rails, and on each host a third card in a subnet that the other is not in. All have
# the default prefix, so only the subnet manager can tell.
version: 1
networks:
  - &subnet {name: rail0, prefix: "fe80::/64"}
  - {<<: *subnet, name: rail1}
  - {<<: *subnet, name: storage-a}
  - {<<: *subnet, name: storage-b}
hosts:
  - name: near
    interfaces: [{name: mgmt0, addresses: [192.0.2.1/24]}]
    devices:
      - &first {name: mlx5_0, ports: [{link: ib, network: rail0}]}
      - &second {name: mlx5_1, ports: [{link: ib, network: rail1}]}
      - {name: mlx5_2, ports: [{link: ib, network: storage-a}]}
  - name: far
    interfaces: [{name: mgmt0, addresses: [192.0.2.2/24]}]
    devices: [*first, *second, {name: mlx5_2, ports: [{link: ib, network: storage-b}]}]
