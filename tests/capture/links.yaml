# One host with two cards of each link, so that one process holds both ends, and one file all links.
hosts:
  - name: node
    interfaces:
      - {name: ib0, addresses: [127.2.0.1/24]}
      - {name: ib1, addresses: [127.2.0.2/24]}
      - {name: eth0, addresses: [127.1.0.1/24, "fd01::1/64"]}
      - {name: eth1, addresses: [127.1.0.2/24, "fd01::2/64"]}
    devices:
      - {name: card0, ports: [{link: ib, network: switch, interfaces: [ib0]}]}
      - {name: card1, ports: [{link: ib, network: switch, interfaces: [ib1]}]}
      - {name: card2, ports: [{link: roce, interfaces: [eth0]}]}
      - {name: card3, ports: [{link: roce, interfaces: [eth1]}]}
networks:
  - {name: switch}
