# A little of everything, for the tests in this folder.
networks:
  - {name: fast, service_level: 5}
hosts:
  - name: alpha
    memlock: 64M
    interfaces:
      - {name: eth0, addresses: [10.9.0.1/24, "fd09::1/64", "fe80::a/64"]}
      - {name: ib0, addresses: [10.1.0.1/24, "fd01::1/64"]}
      - {name: ib0.8005, addresses: [10.5.0.1/24], pkey: 0x8005}
      - {name: bond0, addresses: [10.2.0.1/24]}
      - {name: eth4, addresses: [10.4.0.1/24]}
    devices:
      - name: hca0
        ports:
          - {link: ib, network: fast, interfaces: [ib0, ib0.8005], guid: "0002:c903:0000:00a1"}
      - {name: roce0, ports: [{link: roce, interfaces: [bond0], mtu: 4096}]}
      - {name: roce1, ports: [{link: roce, interfaces: [bond0], mtu: 4096}]}
      - {name: rnic0, ports: [{link: iwarp, interfaces: [eth4]}]}
  - name: beta
    interfaces:
      - {name: eth0, addresses: [10.9.0.2/24, "fd09::2/64", "fe80::b/64"]}
      - {name: ib0, addresses: [10.1.0.2/24, "fd01::2/64"]}
      - {name: eth2, addresses: [10.3.0.2/24]}
    devices:
      - name: hca0
        ports:
          - {link: ib, network: fast, interfaces: [ib0], mtu: 2048, guid: "0002:c903:0000:00b1"}
          - {link: roce, interfaces: [eth2]}
  - name: gamma
    resolves_to: [127.0.1.1]
    memlock: 64K
