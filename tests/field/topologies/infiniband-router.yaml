# Two InfiniBand subnets that a router joins. IPoIB does not cross it, so the hosts have none.
version: 1
networks:
  - {name: east, router: border, prefix: "fec0:0:0:1::/64"}
  - {name: west, router: border, prefix: "fec0:0:0:2::/64"}
hosts:
  - name: near
    interfaces: [{name: mgmt0, addresses: [192.0.2.1/24]}]
    devices: [{name: mlx5_0, ports: [{link: ib, network: east, lid: 7}]}]
  - name: far
    interfaces: [{name: mgmt0, addresses: [192.0.2.2/24]}]
    devices: [{name: mlx5_0, ports: [{link: ib, network: west, lid: 7}]}]
