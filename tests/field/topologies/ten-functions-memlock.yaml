# A container sees every virtual function of its host, but has the interface of only one.
# Here that is the 8th of 10, and the memlock limit is the usual 8 MiB.
version: 1
hosts:
  - name: near
    memlock: 8MiB
    interfaces: [{name: net1, addresses: [10.1.0.1/24]}]
    devices:
      - {name: mlx5_0, ports: &other [{link: roce}]}
      - {name: mlx5_1, ports: *other}
      - {name: mlx5_2, ports: *other}
      - {name: mlx5_3, ports: *other}
      - {name: mlx5_4, ports: *other}
      - {name: mlx5_5, ports: *other}
      - {name: mlx5_6, ports: *other}
      - {name: mlx5_7, ports: [{link: roce, interfaces: [net1]}]}
      - {name: mlx5_8, ports: *other}
      - {name: mlx5_9, ports: *other}
  - name: far
    interfaces:
      - {name: net1, addresses: [10.1.0.2/24]}
    devices:
      - {name: mlx5_0, ports: [{link: roce, interfaces: [net1]}]}
