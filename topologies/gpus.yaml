# Two InfiniBand hosts with four GPUs each. Every GPU shares a PCI switch with one card, and each
# of the two NUMA nodes has a root complex with two such switches.
version: 1
hosts:
  - name: node-a
    interfaces:
      - {name: ib0, addresses: [127.1.0.1/24]}
      - {name: ib1, addresses: [127.2.0.1/24]}
      - {name: ib2, addresses: [127.3.0.1/24]}
      - {name: ib3, addresses: [127.4.0.1/24]}
    accelerators: &gpus
      - {pci: "10:01.0/11:00.0/12:01.0/14:00.0", numa_node: 0}
      - {pci: "10:02.0/21:00.0/22:01.0/24:00.0", numa_node: 0}
      - {pci: "90:01.0/91:00.0/92:01.0/94:00.0", numa_node: 1}
      - {pci: "90:02.0/a1:00.0/a2:01.0/a4:00.0", numa_node: 1}
    devices: &cards
      - name: mlx5_0
        pci: "10:01.0/11:00.0/12:00.0/13:00.0"
        numa_node: 0
        scatter_to_cqe: true
        ports: [{link: ib, interfaces: [ib0]}]
      - name: mlx5_1
        pci: "10:02.0/21:00.0/22:00.0/23:00.0"
        numa_node: 0
        scatter_to_cqe: true
        ports: [{link: ib, interfaces: [ib1]}]
      - name: mlx5_2
        pci: "90:01.0/91:00.0/92:00.0/93:00.0"
        numa_node: 1
        scatter_to_cqe: true
        ports: [{link: ib, interfaces: [ib2]}]
      - name: mlx5_3
        pci: "90:02.0/a1:00.0/a2:00.0/a3:00.0"
        numa_node: 1
        scatter_to_cqe: true
        ports: [{link: ib, interfaces: [ib3]}]
  - name: node-b
    interfaces:
      - {name: ib0, addresses: [127.1.0.2/24]}
      - {name: ib1, addresses: [127.2.0.2/24]}
      - {name: ib2, addresses: [127.3.0.2/24]}
      - {name: ib3, addresses: [127.4.0.2/24]}
    accelerators: *gpus
    devices: *cards
