# All cards are on one host, so that one process can hold both ends of each path.
networks:
  - {name: unrouted, routed: false}
  - {name: fast, prefix: "fec0:0:0:7::/64"}
  - {name: east, router: border}
  - {name: west, router: border}
hosts:
  - name: node
    interfaces:
      - {name: eth0, addresses: [10.1.0.1/24, "fd01::1/64", "fe80::1/64"]}
      - {name: eth0.7, addresses: [10.7.0.1/24, "fe80::71/64"]}
      - {name: eth1, addresses: [10.1.0.2/24, "fe80::2/64"]}
      - {name: eth1.7, addresses: ["fe80::72/64"]}
      - {name: eth1.8, addresses: [10.7.0.8/24]}
      - {name: eth2, addresses: [10.2.0.1/24, "fd02::1/64", "fe80::3/64"]}
      - {name: eth3, addresses: [10.3.0.1/24, "fd03::1/64", 10.5.0.1/24]}
      - {name: eth4, addresses: [10.4.0.1/24, "fd04::1/64", 10.5.0.2/24]}
      - {name: ib0, addresses: [10.9.0.1/24]}
      - {name: ib1, addresses: [10.9.0.2/24]}
      - {name: tun0, addresses: [10.4.0.1/32, "fd04::1/128"]}
    devices:
      - {name: near, ports: [{link: roce, interfaces: [eth0, eth0.7]}]}
      - {name: next, ports: [{link: roce, interfaces: [eth1, eth1.7, eth1.8]}]}
      - {name: far, ports: [{link: roce, interfaces: [eth2]}]}
      - {name: rack3, ports: [{link: roce, network: unrouted, interfaces: [eth3]}]}
      - {name: rack4, ports: [{link: roce, network: unrouted, interfaces: [eth4]}]}
      - {name: twin, ports: [{link: ib, network: other, lid: 8}]}
      - {name: lmc1, ports: [{link: ib, network: fast, lmc: 1, speed_gbps: 200, interfaces: [ib0]}]}
      - name: lmc2
        ports: [{link: ib, network: fast, lid: 8, lmc: 2, speed_gbps: 56, interfaces: [ib1]}]
      - {name: east, ports: [{link: ib, network: east, lid: 100, pkeys: [0x7fff, 0xffff]}]}
      - {name: west, ports: [{link: ib, network: west, lid: 101, pkeys: [0x7fff, 0xffff]}]}
