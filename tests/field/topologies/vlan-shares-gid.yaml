# A VLAN has its parent's MAC address, and so the same link-local GID. The peer is on the VLAN, and
# the GID index is what decides whether packets get its tag.
version: 1
hosts:
  - name: near
    interfaces:
      - {name: eth1}
      - {name: eth1.10, addresses: ["fe80::1/64"]}
    devices:
      - name: mlx5_0
        ports:
          - link: roce
            interfaces: [eth1, eth1.10]
            gids:
              - {index: 0, address: "fe80::1", type: v1, interface: eth1}
              - {index: 1, address: "fe80::1", type: v2, interface: eth1}
              - {index: 4, address: "fe80::1", type: v1, interface: eth1.10}
              - {index: 5, address: "fe80::1", type: v2, interface: eth1.10}
  - name: far
    interfaces: [{name: eth1.10, addresses: ["fe80::2/64"]}]
    devices: [{name: mlx5_0, ports: [{link: roce, interfaces: [eth1.10]}]}]
