# As shared-address.yaml, but the VXLAN interface got the address after the bond. So rdma_cm takes the
# tunnel for an id that is bound to the address, and the bond only if the route gives the source.
version: 1
hosts:
  - name: near
    interfaces:
      - {name: bond0, addresses: [10.1.0.1/24]}
      - {name: vxlan0, addresses: [10.1.0.1/32]}
    devices:
      - name: mlx5_bond_0
        ports:
          - link: roce
            interfaces: [bond0, vxlan0]
            gids:
              - {index: 2, address: 10.1.0.1, type: v1, interface: vxlan0}
              - {index: 3, address: 10.1.0.1, type: v2, interface: vxlan0}
              - {index: 4, address: 10.1.0.1, type: v1, interface: bond0}
              - {index: 5, address: 10.1.0.1, type: v2, interface: bond0}
  - name: far
    interfaces: [{name: eth1, addresses: [10.1.0.2/24]}]
    devices: [{name: mlx5_0, ports: [{link: roce, interfaces: [eth1]}]}]
