# Routers, scopes and a shared address, for routes_test.c and ip.sh.
version: 1
networks:
  - {name: site}
  - {name: rack, routed: false}
hosts:
  - name: near
    interfaces:
      - {name: vxlan0, addresses: [10.1.0.1/32]}
      - {name: eth1, addresses: [10.1.0.1/24, "fd01::1/64"]}
      - {name: eth2, addresses: [10.3.0.1/24]}
      - {name: eth3, addresses: ["fe80::1/64"]}
      - {name: eth4, addresses: ["fe80::1/64"]}
    devices:
      - name: card1
        ports:
          - link: roce
            network: site
            interfaces: [eth1, vxlan0]
            default_traffic_class: 106
            gids:
              - {index: 3, address: 10.1.0.1, type: v2, interface: vxlan0}
              - {index: 5, address: 10.1.0.1, type: v2, interface: eth1}
      - {name: card2, ports: [{link: roce, network: rack, interfaces: [eth2]}]}
      - {name: card3, ports: [{link: roce, network: cable3, interfaces: [eth3]}]}
      - {name: card4, ports: [{link: roce, network: cable4, interfaces: [eth4]}]}
  - name: far
    interfaces:
      - {name: eth4, addresses: ["fe80::4/64"]}
      - {name: eth3, addresses: ["fe80::3/64"]}
      - {name: eth1, addresses: [10.2.0.2/24, "fd02::2/64"]}
      - {name: eth2, addresses: [10.4.0.2/24]}
    devices:
      - {name: card1, ports: [{link: roce, network: site, interfaces: [eth1]}]}
      - {name: card2, ports: [{link: roce, network: rack, interfaces: [eth2]}]}
      - {name: card3, ports: [{link: roce, network: cable3, interfaces: [eth3]}]}
      - {name: card4, ports: [{link: roce, network: cable4, interfaces: [eth4]}]}
