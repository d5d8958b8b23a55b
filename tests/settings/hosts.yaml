# Three pairs of hosts. The administrator of tuned-a and tuned-b has given rdma_cm a traffic class.
networks: [{name: rail0}, {name: rail1}, {name: rail2}, {name: tuned}, {name: ib}]
hosts:
  - name: roce-a
    interfaces:
      - {name: eth0, addresses: [127.1.0.1/24]}
      - {name: eth1, addresses: [127.2.0.1/24]}
      - {name: eth2, addresses: [127.3.0.1/24]}
    devices:
      - {name: mlx5_0, ports: [{link: roce, mtu: 4096, network: rail0, interfaces: [eth0]}]}
      - {name: mlx5_1, ports: [{link: roce, mtu: 4096, network: rail1, interfaces: [eth1]}]}
      - {name: mlx5_10, ports: [{link: roce, mtu: 4096, network: rail2, interfaces: [eth2]}]}
  - name: roce-b
    interfaces:
      - {name: eth0, addresses: [127.1.0.2/24]}
      - {name: eth1, addresses: [127.2.0.2/24]}
      - {name: eth2, addresses: [127.3.0.2/24]}
    devices:
      - {name: mlx5_0, ports: [{link: roce, mtu: 4096, network: rail0, interfaces: [eth0]}]}
      - {name: mlx5_1, ports: [{link: roce, mtu: 4096, network: rail1, interfaces: [eth1]}]}
      - {name: mlx5_10, ports: [{link: roce, mtu: 4096, network: rail2, interfaces: [eth2]}]}
  - name: tuned-a
    interfaces: [{name: eth0, addresses: [127.4.0.1/24]}]
    devices:
      - name: mlx5_0
        ports: [{link: roce, network: tuned, default_traffic_class: 106, interfaces: [eth0]}]
  - name: tuned-b
    interfaces: [{name: eth0, addresses: [127.4.0.2/24]}]
    devices:
      - name: mlx5_0
        ports: [{link: roce, network: tuned, default_traffic_class: 106, interfaces: [eth0]}]
  - name: ib-a
    interfaces:
      - {name: ib0, addresses: [127.5.0.1/24]}
      - {name: ib0.8005, pkey: 0x8005, addresses: [127.6.0.1/24]}
    devices:
      - name: mlx5_0
        ports: [{link: ib, network: ib, pkeys: [0xffff, 0x8001, 0x8005], interfaces: [ib0, ib0.8005]}]
  - name: ib-b
    interfaces:
      - {name: ib0, addresses: [127.5.0.2/24]}
      - {name: ib0.8005, pkey: 0x8005, addresses: [127.6.0.2/24]}
    devices:
      - name: mlx5_0
        ports: [{link: ib, network: ib, pkeys: [0xffff, 0x8005, 0x8001], interfaces: [ib0, ib0.8005]}]
