# GID tables that have one address under two interfaces, and their peers.
hosts:
  - name: tunnel
    interfaces:
      - {name: vxlan0, addresses: [10.1.0.1/32]}
      - {name: bond0, addresses: [10.1.0.1/24]}
    devices: [{name: hca0, ports: [{link: roce, interfaces: [bond0, vxlan0]}]}]
  - name: plain
    interfaces: [{name: eth1, addresses: [10.1.0.2/24]}]
    devices: [{name: hca0, ports: [{link: roce, interfaces: [eth1]}]}]
  - name: routed
    interfaces: [{name: eth1, addresses: [10.2.0.1/24]}]
    devices: [{name: hca0, ports: [{link: roce, interfaces: [eth1]}]}]
  - name: vlan
    interfaces: [{name: eth1}, {name: eth1.10, addresses: ["fe80::1/64"]}]
    devices:
      - name: hca0
        ports:
          - link: roce
            interfaces: [eth1, eth1.10]
            gids:
              - {index: 1, address: "fe80::1", interface: eth1}
              - {index: 5, address: "fe80::1", interface: eth1.10}
  - name: tagged
    interfaces: [{name: eth1.10, addresses: ["fe80::2/64"]}]
    devices: [{name: hca0, ports: [{link: roce, interfaces: [eth1.10]}]}]
  - name: untagged
    interfaces:
      - {name: eth1, addresses: ["fe80::3/64"]}
      - {name: eth2, addresses: ["fe80::4/64"]}
    devices:
      - {name: hca0, ports: [{link: roce, interfaces: [eth1]}]}
      - {name: hca1, ports: [{link: roce, network: cable, interfaces: [eth2]}]}
  - name: namesake
    interfaces: [{name: eth1, addresses: ["fe80::2/64"]}]
    devices: [{name: hca0, ports: [{link: roce, network: cable, interfaces: [eth1]}]}]
