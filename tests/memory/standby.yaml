# Two hosts with two cards each. The tests take the second down before they open a context.
networks: [{name: rail1}, {name: rail2}]
hosts:
  - name: node-a
    memlock: 24M
    interfaces: [{name: net0, addresses: [127.1.0.1/24]}, {name: net1, addresses: [127.2.0.1/24]}]
    devices:
      - {name: mlx5_0, ports: [{link: ib, network: rail1, interfaces: [net0]}]}
      - {name: mlx5_1, ports: [{link: ib, network: rail2, interfaces: [net1]}]}
  - name: node-b
    memlock: 64M
    interfaces: [{name: net0, addresses: [127.1.0.2/24]}, {name: net1, addresses: [127.2.0.2/24]}]
    devices:
      - {name: mlx5_0, ports: [{link: ib, network: rail1, interfaces: [net0]}]}
      - {name: mlx5_1, ports: [{link: ib, network: rail2, interfaces: [net1]}]}
