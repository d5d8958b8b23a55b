# Tests start on the first host. Two have the usual memlock limit, and one has plenty.
version: 1
hosts:
  - name: near
    memlock: 8MiB
    interfaces: [{name: eth1, addresses: [10.1.0.1/24]}]
    devices: [{name: mlx5_0, ports: [{link: roce, interfaces: [eth1]}]}]
  - name: far
    memlock: 8MiB
    interfaces: [{name: eth1, addresses: [10.1.0.2/24]}]
    devices: [{name: mlx5_0, ports: [{link: roce, interfaces: [eth1]}]}]
  - name: roomy
    memlock: 1GiB
    interfaces: [{name: eth1, addresses: [10.1.0.3/24]}]
    devices: [{name: mlx5_0, ports: [{link: roce, interfaces: [eth1]}]}]
