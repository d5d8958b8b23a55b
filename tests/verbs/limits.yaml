# Cards for limits.c.
hosts:
  - name: node
    devices:
      - {name: large, ports: [{link: ib}]}
      - {name: small, max_qp: 8, max_mr_size: 1M, ports: [{link: ib}]}
      - {name: twin, max_qp: 8, ports: [{link: ib}]}
      - {name: bare, without: [ud, windows], ports: [{link: ib}]}
