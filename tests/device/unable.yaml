# A card that takes no device memory.
hosts:
  - name: node-a
    devices: [{name: mlx5_0, without: [dma-buf, peer-memory], ports: [{link: ib}]}]
