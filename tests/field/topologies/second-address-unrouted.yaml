# Each port's first address is for its own rack, and no router joins the racks. The second addresses
# share a subnet. Names give the management address.
version: 1
networks: [{name: data, routed: false}]
hosts:
  - name: near
    resolves_to: [192.0.2.1]
    interfaces:
      - {name: mgmt0, addresses: [192.0.2.1/24]}
      - {name: eth1, addresses: [172.20.0.1/24, 10.2.0.1/24]}
    devices: [{name: mlx5_0, ports: [{link: roce, network: data, interfaces: [eth1]}]}]
  - name: far
    resolves_to: [192.0.2.2]
    interfaces:
      - {name: mgmt0, addresses: [192.0.2.2/24]}
      - {name: eth1, addresses: [172.21.0.2/24, 10.2.0.2/24]}
    devices: [{name: mlx5_0, ports: [{link: roce, network: data, interfaces: [eth1]}]}]
