# A container sees every virtual function of its host, but has the interface of only one.
# Here that is the 36th of 40. The others have no usable GID.
version: 1
hosts:
  - name: near
    interfaces: [{name: net1, addresses: [10.1.0.1/24]}]
    devices:
      - {name: mlx5_0, ports: &other [{link: roce}]}
      - {name: mlx5_1, ports: *other}
      - {name: mlx5_2, ports: *other}
      - {name: mlx5_3, ports: *other}
      - {name: mlx5_4, ports: *other}
      - {name: mlx5_5, ports: *other}
      - {name: mlx5_6, ports: *other}
      - {name: mlx5_7, ports: *other}
      - {name: mlx5_8, ports: *other}
      - {name: mlx5_9, ports: *other}
      - {name: mlx5_10, ports: *other}
      - {name: mlx5_11, ports: *other}
      - {name: mlx5_12, ports: *other}
      - {name: mlx5_13, ports: *other}
      - {name: mlx5_14, ports: *other}
      - {name: mlx5_15, ports: *other}
      - {name: mlx5_16, ports: *other}
      - {name: mlx5_17, ports: *other}
      - {name: mlx5_18, ports: *other}
      - {name: mlx5_19, ports: *other}
      - {name: mlx5_20, ports: *other}
      - {name: mlx5_21, ports: *other}
      - {name: mlx5_22, ports: *other}
      - {name: mlx5_23, ports: *other}
      - {name: mlx5_24, ports: *other}
      - {name: mlx5_25, ports: *other}
      - {name: mlx5_26, ports: *other}
      - {name: mlx5_27, ports: *other}
      - {name: mlx5_28, ports: *other}
      - {name: mlx5_29, ports: *other}
      - {name: mlx5_30, ports: *other}
      - {name: mlx5_31, ports: *other}
      - {name: mlx5_32, ports: *other}
      - {name: mlx5_33, ports: *other}
      - {name: mlx5_34, ports: *other}
      - {name: mlx5_35, ports: [{link: roce, interfaces: [net1]}]}
      - {name: mlx5_36, ports: *other}
      - {name: mlx5_37, ports: *other}
      - {name: mlx5_38, ports: *other}
      - {name: mlx5_39, ports: *other}
  - name: far
    interfaces:
      - {name: net1, addresses: [10.1.0.2/24]}
    devices:
      - {name: mlx5_0, ports: [{link: roce, interfaces: [net1]}]}
