# Two separate links with only link-local addresses, so the scope alone says which one is meant.
version: 1
hosts:
  - name: near
    interfaces:
      - {name: eth1, addresses: ["fe80::1:1/64"]}
      - {name: eth2, addresses: ["fe80::2:1/64"]}
    devices:
      - {name: mlx5_0, ports: [{link: roce, network: link1, interfaces: [eth1]}]}
      - {name: mlx5_1, ports: [{link: roce, network: link2, interfaces: [eth2]}]}
  - name: far
    interfaces:
      - {name: eth1, addresses: ["fe80::1:2/64"]}
      - {name: eth2, addresses: ["fe80::2:2/64"]}
    devices:
      - {name: mlx5_0, ports: [{link: roce, network: link1, interfaces: [eth1]}]}
      - {name: mlx5_1, ports: [{link: roce, network: link2, interfaces: [eth2]}]}
