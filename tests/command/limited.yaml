# The memlock limit that most systems give a user.
hosts:
  - name: node
    memlock: 8M
    interfaces:
      - {name: ib0, addresses: [127.1.0.1/24]}
    devices:
      - name: mlx5_0
        ports:
          - {link: ib, interfaces: [ib0]}
