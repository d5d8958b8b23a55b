# Two cards on one host, so that one process can hold both ends of a link.
hosts:
  - name: node
    interfaces:
      - {name: eth0, addresses: [127.1.0.1/24]}
      - {name: eth1, addresses: [127.1.0.2/24]}
    devices:
      - {name: left, ports: [{link: roce, mtu: 4096, interfaces: [eth0]}]}
      - {name: right, ports: [{link: roce, mtu: 1024, interfaces: [eth1]}]}
