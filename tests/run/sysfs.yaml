# For sysfs_test.c.
hosts:
  - name: node
    interfaces:
      - {name: ib0, addresses: [10.1.0.1/24]}
    devices:
      - name: hca0
        numa_node: 0
        ports: [{link: ib, interfaces: [ib0], speed_gbps: 200, lid: 0x40, lmc: 2}]
      - {name: roce0, ports: [{link: roce, default_traffic_class: 106}, {link: roce}]}
