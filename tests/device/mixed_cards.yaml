# The card of the management network takes no device memory, and has the host's address.
networks: [{name: management}, {name: compute}]
hosts:
  - name: node-a
    interfaces: [{name: net0, addresses: [127.1.0.1/24]}, {name: net1, addresses: [127.2.0.1/24]}]
    devices:
      - name: mgmt_0
        without: [dma-buf, peer-memory]
        ports: [{link: ib, network: management, interfaces: [net0]}]
      - {name: mlx5_0, ports: [{link: ib, network: compute, interfaces: [net1]}]}
