# Cards that register little at once. Real ones with a limit allow a gigabyte or more.
networks: [{name: rail1}, {name: rail2}]
hosts:
  - name: node-a
    interfaces: [{name: net0, addresses: [127.1.0.1/24]}, {name: net1, addresses: [127.2.0.1/24]}]
    devices:
      - {name: mlx5_0, ports: [{link: ib, network: rail1, interfaces: [net0]}]}
      - {name: mlx5_1, max_mr_size: 300K, ports: [{link: ib, network: rail2, interfaces: [net1]}]}
  - name: node-b
    interfaces: [{name: net0, addresses: [127.1.0.2/24]}, {name: net1, addresses: [127.2.0.2/24]}]
    devices:
      - {name: mlx5_0, max_mr_size: 64K, ports: [{link: ib, network: rail1, interfaces: [net0]}]}
      - {name: mlx5_1, max_mr_size: 1M, ports: [{link: ib, network: rail2, interfaces: [net1]}]}
