# The interface of far has two addresses, and its name gives the second. The router carries both.
version: 1
hosts:
  - name: near
    interfaces:
      - {name: eth1, addresses: [10.1.0.1/24]}
    devices:
      - {name: mlx5_0, ports: [{link: roce, interfaces: [eth1]}]}
  - name: far
    resolves_to: [10.2.0.2]
    interfaces:
      - {name: eth1, addresses: [172.21.0.2/24, 10.2.0.2/24]}
    devices:
      - {name: mlx5_0, ports: [{link: roce, interfaces: [eth1]}]}
