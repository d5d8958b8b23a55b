# Every key and every word of format 1. Never edit this file: each release must read it as 1.0 does.
version: 1
networks:
  - {name: first}
  - {name: second, service_level: 7}
hosts:
  - name: alpha
    memlock: 4MiB
    interfaces:
      - {name: eth0, addresses: [10.9.0.1/24]}
      - {name: ib0, addresses: [10.1.0.1/16, "fd01::1/64"]}
      - {name: ib0.8005, addresses: [10.5.0.1/24], pkey: 0x8005}
    devices:
      - name: hca0
        node_guid: "0002:c903:0000:00a0"
        loopback_flag: host
        ports:
          - link: ib
            network: second
            interfaces: [ib0, ib0.8005]
            state: up
            mtu: 2048
            guid: "0002:c903:0000:00a1"
            pkeys: [0xffff, 0x0003, 0x8005]
          - {link: ib, network: first, state: init, mtu: 4096}
          - {link: ib, state: down, mtu: 256}
  - name: beta
    resolves_to: [10.1.0.2]
    memlock: unlimited
    interfaces:
      - {name: ib0, addresses: [10.1.0.2/16]}
      - {name: eth1, addresses: [10.2.0.2/24]}
      - {name: eth2, addresses: [10.3.0.2/24]}
    devices:
      - {name: hca0, loopback_flag: qp, ports: [{link: ib, network: second, interfaces: [ib0]}]}
      - name: roce0
        without: [xrc, atomics, in-order, pinned-rings]
        loopback_flag: ignored
        ports:
          - link: roce
            interfaces: [eth1]
            mtu: 512
            gids:
              - {index: 2, address: 10.2.0.2, type: v1}
              - {index: 3, address: 10.2.0.2, type: v2}
              - {index: 6, address: "fe80::6", interface: eth1}
      - {name: roce1, without: [srq, multicast], loopback_flag: refused, ports: [{link: roce}]}
      - {name: warp0, ports: [{link: iwarp, interfaces: [eth2], mtu: 1024}]}
