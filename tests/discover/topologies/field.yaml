# RoCE hosts, each with something that gets in the way. "plain" is their peer.
hosts:
  - name: plain
    resolves_to: ["fe80::1", 127.9.0.1, "fd00:1::1", 127.1.0.1]
    interfaces:
      - {name: mgmt0, addresses: [127.9.0.1/24]}
      - {name: net0, addresses: ["fe80::1/64", 127.1.0.1/24, "fd00:1::1/64"]}
      - {name: net0.7, addresses: [127.7.0.1/24]}
    devices: [{name: hca0, ports: [{link: roce, mtu: 1024, interfaces: [net0, net0.7]}]}]
  - name: dual-stack
    interfaces: [{name: net0, addresses: ["fe80::2/64", "fd00:1::2/64", 127.1.0.2/24]}]
    devices: [{name: hca0, ports: [{link: roce, mtu: 4096, interfaces: [net0]}]}]
  - name: bond
    interfaces: [{name: bond0, addresses: [127.1.0.3/24]}]
    devices:
      - {name: hca0, ports: [{link: roce, interfaces: [bond0]}]}
      - {name: hca1, ports: [{link: roce, interfaces: [bond0]}]}
  - name: vlan
    interfaces:
      - {name: net0, addresses: [127.1.0.4/24]}
      - {name: net1}
      - {name: net1.7, addresses: [127.7.0.4/24]}
    devices:
      - name: hca0
        ports:
          - {link: roce, interfaces: [net0], state: down}
          - {link: roce, interfaces: [net1, net1.7]}
  - name: one-subnet
    interfaces:
      - {name: net0, addresses: [127.1.0.5/24]}
      - {name: net1, addresses: [127.1.0.6/24]}
    devices:
      - name: hca0
        ports:
          - {link: roce, mtu: 1024, interfaces: [net0]}
          - {link: roce, mtu: 4096, interfaces: [net1]}
  - name: stray-card
    interfaces:
      - {name: net0, addresses: [127.1.0.7/24]}
      - {name: net1, addresses: [127.1.0.8/24]}
    devices:
      - {name: hca0, ports: [{link: roce, network: management, interfaces: [net0]}]}
      - {name: hca1, ports: [{link: roce, interfaces: [net1]}]}
  - name: container
    interfaces: [{name: mgmt0, addresses: [127.9.0.9/24]}]
    devices: [{name: hca0, ports: [{link: roce}]}]
  - name: virtual-function
    interfaces:
      - {name: net0, addresses: [127.1.0.10/24]}
      - {name: net1, addresses: [127.7.0.10/24]}
    devices:
      - {name: vf0, node_guid: "0000:0000:0000:0000", ports: [{link: roce, interfaces: [net0]}]}
      - {name: vf1, node_guid: "0000:0000:0000:0000", ports: [{link: roce, interfaces: [net1]}]}
  - name: other-subnet
    interfaces: [{name: net0, addresses: [127.2.0.1/24]}]
    devices: [{name: hca0, ports: [{link: roce, interfaces: [net0]}]}]
  - name: little-memory
    memlock: 65536
    interfaces: [{name: net0, addresses: [127.1.0.11/24]}]
    devices: [{name: hca0, ports: [{link: roce, interfaces: [net0]}]}]
  - name: no-card
    interfaces: [{name: mgmt0, addresses: [127.9.0.12/24]}]
networks: [{name: management}]
