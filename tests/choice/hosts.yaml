# Hosts with a card, one whose card is down, and hosts with none. One Ethernet joins them all.
hosts:
  - name: node-a
    interfaces:
      - {name: ib0, addresses: [10.1.0.1/24]}
      - {name: eth0, addresses: [10.3.0.1/24]}
    resolves_to: [10.3.0.1]
    devices: [{name: card0, ports: [{link: ib, interfaces: [ib0]}]}]
  - name: node-b
    interfaces:
      - {name: ib0, addresses: [10.1.0.2/24]}
      - {name: eth0, addresses: [10.3.0.2/24]}
    resolves_to: [10.3.0.2]
    devices: [{name: card0, ports: [{link: ib, interfaces: [ib0]}]}]
  - name: node-roce
    interfaces:
      - {name: eth1, addresses: [10.2.0.3/24]}
      - {name: eth0, addresses: [10.3.0.3/24]}
    resolves_to: [10.3.0.3]
    devices: [{name: card0, ports: [{link: roce, interfaces: [eth1]}]}]
  - name: broken
    interfaces:
      - {name: ib0, addresses: [10.1.0.4/24]}
      - {name: eth0, addresses: [10.3.0.4/24]}
    resolves_to: [10.3.0.4]
    devices: [{name: card0, ports: [{link: ib, state: down, interfaces: [ib0]}]}]
  - {name: plain-a, interfaces: [{name: eth0, addresses: [10.3.0.11/24]}]}
  - {name: plain-b, interfaces: [{name: eth0, addresses: [10.3.0.12/24]}]}
  - {name: gateway, interfaces: [{name: eth0, addresses: [10.3.0.13/24]}]}
