# Each meaning of the multicast loopback flag; a card that lacks features; InfiniBand partitions.
hosts:
  - name: node
    memlock: 1048576
    devices:
      - {name: flag-qp, loopback_flag: qp, ports: [{link: roce}]}
      - {name: flag-host, loopback_flag: host, ports: [{link: roce}]}
      - {name: flag-ignored, loopback_flag: ignored, ports: [{link: roce}]}
      - {name: flag-refused, loopback_flag: refused, ports: [{link: roce}]}
      - name: bare
        without: [xrc, srq, atomics, multicast, in-order, pinned-rings]
        ports: [{link: ib}]
      - {name: parted, ports: [{link: ib, pkeys: [0xffff, 0x8001, 0x0001]}]}
      - {name: small, max_mr_size: 65536, without: [windows], ports: [{link: ib}]}
