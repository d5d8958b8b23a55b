# A card that takes both kinds of device memory, and one without each. Little may be pinned.
hosts:
  - name: node
    memlock: 1M
    devices:
      - {name: both, max_mr_size: 8M, ports: [{link: ib}]}
      - {name: no-dma-buf, without: dma-buf, ports: [{link: ib}]}
      - {name: no-pointers, without: peer-memory, ports: [{link: ib}]}
      - {name: scatters, scatter_to_cqe: true, ports: [{link: ib}]}
