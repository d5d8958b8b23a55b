# Hosts whose ports reach each other.
hosts:
  - name: ib
    interfaces:
      - {name: if0, pkey: 0x8005, addresses: [127.1.0.1/24]}
      - {name: if1, pkey: 0x8005, addresses: [127.1.0.2/24]}
    devices:
      - name: hca0
        ports:
          - {link: ib, mtu: 2048, pkeys: [0x8001, 0x8005], interfaces: [if0]}
          - {link: ib, mtu: 4096, pkeys: [0x8002, 0x8003, 0x8005], interfaces: [if1]}
  - name: roce
    interfaces:
      - {name: if0, addresses: [127.2.0.1/24, "fd00::1/64", "fe80::1/64"]}
      - {name: if1, addresses: ["fd00::2/64"]}
    devices:
      - {name: hca0, ports: [{link: roce, interfaces: [if0]}]}
      - {name: hca1, ports: [{link: roce, interfaces: [if1]}]}
  - name: iwarp
    interfaces: [{name: if0, addresses: [127.3.0.1/24]}]
    devices: [{name: hca0, ports: [{link: iwarp, interfaces: [if0]}]}]
