# Ports of different speeds, for slow_motion.c. One process holds all ends.
networks: [{name: far, latency_ns: 5000}]
hosts:
  - name: node
    devices:
      - {name: left, ports: [{link: ib, network: far, speed_gbps: 100}]}
      - {name: right, ports: [{link: ib, network: far, speed_gbps: 100}]}
      - {name: slow, ports: [{link: ib, network: far, speed_gbps: 10, messages_per_s: 1000000}]}
