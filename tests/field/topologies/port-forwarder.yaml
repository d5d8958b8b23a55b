# Two InfiniBand rails with no IPoIB. The client knows the server only by a port on the host gateway,
# which forwards it, as a published container port or a cluster's service address does.
version: 1
hosts:
  - name: near
    interfaces:
      - {name: mgmt0, addresses: [192.0.2.1/24]}
    devices:
      - {name: mlx5_0, ports: [{link: ib, network: rail0}]}
      - {name: mlx5_1, ports: [{link: ib, network: rail1}]}
  - name: far
    interfaces:
      - {name: mgmt0, addresses: [192.0.2.2/24]}
    devices:
      - {name: mlx5_0, ports: [{link: ib, network: rail0}]}
      - {name: mlx5_1, ports: [{link: ib, network: rail1}]}
  - name: gateway
    interfaces:
      - {name: mgmt0, addresses: [192.0.2.3/24]}
