# Eight rails with no switch between them. Every port is alone in a /31 and is routed to the other
# ports of its own rail only. The hosts number their cards differently: rail0 is mlx5_0 on near and
# mlx5_4 on far. Names give the management address.
version: 1
hosts:
  - name: near
    resolves_to: [192.0.2.1]
    interfaces:
      - {name: mgmt0, addresses: [192.0.2.1/24]}
      - {name: rail0, addresses: [10.1.1.1/31]}
      - {name: rail1, addresses: [10.2.1.1/31]}
      - {name: rail2, addresses: [10.3.1.1/31]}
      - {name: rail3, addresses: [10.4.1.1/31]}
      - {name: rail4, addresses: [10.5.1.1/31]}
      - {name: rail5, addresses: [10.6.1.1/31]}
      - {name: rail6, addresses: [10.7.1.1/31]}
      - {name: rail7, addresses: [10.8.1.1/31]}
    devices:
      - {name: mlx5_0, ports: [{link: roce, network: rail0, interfaces: [rail0]}]}
      - {name: mlx5_1, ports: [{link: roce, network: rail1, interfaces: [rail1]}]}
      - {name: mlx5_2, ports: [{link: roce, network: rail2, interfaces: [rail2]}]}
      - {name: mlx5_3, ports: [{link: roce, network: rail3, interfaces: [rail3]}]}
      - {name: mlx5_4, ports: [{link: roce, network: rail4, interfaces: [rail4]}]}
      - {name: mlx5_5, ports: [{link: roce, network: rail5, interfaces: [rail5]}]}
      - {name: mlx5_6, ports: [{link: roce, network: rail6, interfaces: [rail6]}]}
      - {name: mlx5_7, ports: [{link: roce, network: rail7, interfaces: [rail7]}]}
  - name: far
    resolves_to: [192.0.2.2]
    interfaces:
      - {name: mgmt0, addresses: [192.0.2.2/24]}
      - {name: rail0, addresses: [10.1.2.1/31]}
      - {name: rail1, addresses: [10.2.2.1/31]}
      - {name: rail2, addresses: [10.3.2.1/31]}
      - {name: rail3, addresses: [10.4.2.1/31]}
      - {name: rail4, addresses: [10.5.2.1/31]}
      - {name: rail5, addresses: [10.6.2.1/31]}
      - {name: rail6, addresses: [10.7.2.1/31]}
      - {name: rail7, addresses: [10.8.2.1/31]}
    devices:
      - {name: mlx5_0, ports: [{link: roce, network: rail4, interfaces: [rail4]}]}
      - {name: mlx5_1, ports: [{link: roce, network: rail5, interfaces: [rail5]}]}
      - {name: mlx5_2, ports: [{link: roce, network: rail6, interfaces: [rail6]}]}
      - {name: mlx5_3, ports: [{link: roce, network: rail7, interfaces: [rail7]}]}
      - {name: mlx5_4, ports: [{link: roce, network: rail0, interfaces: [rail0]}]}
      - {name: mlx5_5, ports: [{link: roce, network: rail1, interfaces: [rail1]}]}
      - {name: mlx5_6, ports: [{link: roce, network: rail2, interfaces: [rail2]}]}
      - {name: mlx5_7, ports: [{link: roce, network: rail3, interfaces: [rail3]}]}
