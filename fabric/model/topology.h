/*
 * A fabric's hosts, their interfaces and cards, and the networks between them.
 *
 * The topology is built when the fabric is created and never changes; faults.h has the state that
 * does. Every process maps it at a different address, so records refer to each other by index. The
 * records that belong to one host or device are contiguous in their array.
 */
#ifndef FABRIC_MODEL_TOPOLOGY_H
#define FABRIC_MODEL_TOPOLOGY_H

#include "model/ip.h"

#include <infiniband/verbs.h>
#include <net/if.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum {
    MODEL_MAX_HOSTS = 256,
    MODEL_MAX_NETWORKS = 256,
    MODEL_MAX_DEVICES = 1024,
    MODEL_MAX_ACCELERATORS = 2048,
    MODEL_MAX_PCI_DEPTH = 8,
    MODEL_MAX_PORTS = 1024,
    MODEL_MAX_INTERFACES = 2048,
    MODEL_MAX_ADDRESSES = 4096,
    MODEL_MAX_GIDS = 65536,
    MODEL_MAX_DEVICE_PORTS = 8,
    MODEL_MAX_PORT_GIDS = 256,
    MODEL_MAX_PORT_PKEYS = 16,
    MODEL_MAX_RESOLVES = 8,
    MODEL_NAME_SIZE = 64,
    MODEL_NONE = 0xffff, /* in place of an index */
    MODEL_DEFAULT_PKEY = 0xffff,
    MODEL_FULL_MEMBER = 0x8000, /* a P_Key's top bit */
    MODEL_DEFAULT_LATENCY_NS = 1000,
    MODEL_DEFAULT_SPEED_MBPS = 100000,
    MODEL_DEFAULT_MESSAGES_PER_S = 100000000,
    MODEL_VENDOR_ID = 0xffffff, /* unassigned, so that no program uses a vendor's own code */
};

#define MODEL_FIRMWARE "1.0.0"
#define MODEL_PCI_DOMAIN "fab0" /* which no real machine uses */
#define MODEL_NO_MEMLOCK UINT64_MAX

enum model_link {
    MODEL_IB,
    MODEL_ROCE,
    MODEL_IWARP
};

/* What a card lacks. */
enum model_feature {
    MODEL_XRC = 1 << 0,
    MODEL_SRQ = 1 << 1,
    MODEL_ATOMICS = 1 << 2,
    MODEL_MULTICAST = 1 << 3,
    MODEL_IN_ORDER = 1 << 4,
    MODEL_PINNED_RINGS = 1 << 5, /* its queues count against memlock */
    MODEL_UD = 1 << 6,
    MODEL_WINDOWS = 1 << 7,
    MODEL_DMABUF = 1 << 8,
    MODEL_PEER_MEMORY = 1 << 9, /* ibv_reg_mr() takes device pointers */
};

/* What IBV_QP_CREATE_BLOCK_SELF_MCAST_LB does on a card. */
enum model_loopback_flag {
    MODEL_LOOPBACK_QP,      /* the sending queue pair does not receive it */
    MODEL_LOOPBACK_HOST,    /* nothing on the sender's host receives it */
    MODEL_LOOPBACK_IGNORED, /* accepted, to no effect */
    MODEL_LOOPBACK_REFUSED, /* creating the queue pair fails */
};

struct model_span {
    uint32_t first, count;
};

/* Where a card or an accelerator is. An address is bus << 8 | slot << 3 | function. */
struct model_pci {
    uint16_t path[MODEL_MAX_PCI_DEPTH]; /* the bridges from the root port down, and then itself */
    uint16_t depth;
    int16_t numa_node; /* -1 for none */
};

#define MODEL_PCI_FORMAT "%02x:%02x.%x"
#define MODEL_PCI_ARGS(address) model_pci_bus(address), (address) >> 3 & 0x1f, (address)&7

struct model_network {
    char name[MODEL_NAME_SIZE]; /* empty for the network of ports that name none */
    uint8_t service_level;
    bool routed;         /* a router joins its IP subnets */
    uint32_t latency_ns; /* one way */
    uint64_t prefix;     /* of its InfiniBand GIDs, in host byte order; 0 if none needs one */
    char router[MODEL_NAME_SIZE]; /* joins it to other InfiniBand networks; empty for none */
    uint16_t router_lid;          /* that router's LID in this subnet, or 0 */
};

struct model_host {
    char name[MODEL_NAME_SIZE];
    uint16_t index;
    bool is_machine;      /* this machine itself: its names and sockets are left alone */
    bool has_resolves_to; /* otherwise its name gives all its addresses */
    uint8_t resolves_count;
    struct model_ip resolves_to[MODEL_MAX_RESOLVES];
    uint64_t memlock_bytes; /* what each process may pin, or MODEL_NO_MEMLOCK */
    struct model_span devices, accelerators, ports, interfaces, addresses;
};

struct model_interface {
    char name[IF_NAMESIZE];
    uint16_t index, host;
    uint16_t port;         /* MODEL_NONE if it has no RDMA */
    uint16_t standby_port; /* the second port of a bond, or MODEL_NONE */
    uint16_t parent;       /* of an IPoIB child, or MODEL_NONE */
    uint16_t pkey;         /* on InfiniBand */
    uint32_t ifindex;
    uint8_t mac[6];
    struct model_span addresses;
};

struct model_address {
    struct model_ip ip;
    uint8_t prefix_bits; /* counted in its own family */
    uint16_t index, interface;
};

struct model_device {
    char name[MODEL_NAME_SIZE];
    uint16_t index, host;
    uint64_t node_guid; /* in host byte order; may be zero */
    unsigned without;   /* enum model_feature; includes what the link rules out */
    enum model_loopback_flag loopback_flag;
    bool is_iwarp;
    bool scatters_to_cqe; /* the processor copies a short message from its CQE to its buffer */
    struct model_pci pci;
    uint32_t max_qp;      /* INT32_MAX if only the fabric's own limit holds */
    uint64_t max_mr_size; /* UINT64_MAX for no limit */
    struct model_span ports;
};

struct model_gid {
    union ibv_gid gid;
    bool valid;       /* false for a hole */
    uint8_t type;     /* enum ibv_gid_type */
    uint32_t ifindex; /* 0 for none */
};

struct model_port {
    uint16_t index, host, device, network;
    uint8_t number; /* on its device, from 1 */
    enum model_link link;
    enum ibv_mtu mtu;                    /* the active one; the largest is always 4096 */
    uint32_t speed_mbps, messages_per_s; /* in each direction */
    bool starts_down;
    bool lacks_manager; /* no subnet manager: the port is in INIT when it is not up */
    uint16_t lid;       /* the first of 2^lmc; 0 off InfiniBand */
    uint8_t lmc;
    uint8_t default_traffic_class; /* for rdma_cm on RoCE, as default_roce_tos */
    uint64_t guid;                 /* in host byte order */
    uint16_t pkey_count, pkeys[MODEL_MAX_PORT_PKEYS];
    struct model_span gids; /* read entries with model_port_gid(): a fault can move them */
    uint16_t fixed_gids;    /* leading entries that never move */
    uint16_t gid_stride;    /* how far the others go in one move */
};

struct model_topology {
    uint32_t host_count, network_count, device_count, port_count;
    uint32_t interface_count, address_count, gid_count, accelerator_count;
    bool has_wire; /* see wire.h */
    struct model_host hosts[MODEL_MAX_HOSTS];
    struct model_network networks[MODEL_MAX_NETWORKS];
    struct model_device devices[MODEL_MAX_DEVICES];
    struct model_pci accelerators[MODEL_MAX_ACCELERATORS];
    struct model_port ports[MODEL_MAX_PORTS];
    struct model_interface interfaces[MODEL_MAX_INTERFACES];
    struct model_address addresses[MODEL_MAX_ADDRESSES];
    struct model_gid gids[MODEL_MAX_GIDS];
};

enum {
    MODEL_SM_LID = 1,
    MODEL_FIRST_LID = 2, /* port 0's; the others follow, unless the topology sets LIDs */
    MODEL_LAST_LID = 0xbfff,
    MODEL_MAX_LMC = 7,
    MODEL_MAX_SPEED_MBPS = 1200000 /* 12X NDR */
};

/* A port's speed as a card reports it: a number of lanes, and the speed of each. */
struct model_rate {
    uint8_t width;       /* as ibv_port_attr's active_width */
    uint16_t speed;      /* as its active_speed_ex */
    uint8_t static_rate; /* enum ibv_rate, as in path records */
    uint32_t mbps;
    char text[32]; /* as in sysfs: "100 Gb/sec (4X EDR)" */
};

/* Loop over the records of a span: MODEL_EACH (port, topology->ports, device->ports). */
#define MODEL_EACH(item, array, span)                           \
    for (__typeof__(&(array)[0]) item = &(array)[(span).first]; \
         (item) < &(array)[(span).first + (span).count]; (item)++)

/* These return NULL if there is none. Host names are compared without regard to case. */
const struct model_host *model_find_host(const struct model_topology *topology, const char *name);
const struct model_device *model_find_device(const struct model_topology *topology,
                                             const struct model_host *host, const char *name);
const struct model_interface *model_find_interface(const struct model_topology *topology,
                                                   const struct model_host *host, const char *name);

/* Returns the first match: a host may have an address twice, and link-local ones may repeat. */
const struct model_address *model_find_address(const struct model_topology *topology,
                                               struct model_ip ip);

/* The host's cards and then its accelerators, by @number from 0; NULL after the last. */
const struct model_pci *model_host_pci(const struct model_topology *topology,
                                       const struct model_host *host, unsigned number);

static inline unsigned model_pci_bus(uint16_t address)
{
    return address >> 8;
}

static inline bool model_port_has_interface(const struct model_port *port,
                                            const struct model_interface *interface)
{
    return interface->port == port->index || interface->standby_port == port->index;
}

static inline struct model_ip model_gid_to_ip(const union ibv_gid *gid)
{
    struct model_ip ip;
    memcpy(ip.bytes, gid->raw, sizeof ip.bytes);
    return ip;
}

#define GID_TEXT(gid) MODEL_IP_TEXT(model_gid_to_ip(gid))

static inline union ibv_gid model_ip_to_gid(struct model_ip ip)
{
    union ibv_gid gid;
    memcpy(gid.raw, ip.bytes, sizeof gid.raw);
    return gid;
}

static inline bool model_port_has_lid(const struct model_port *port, unsigned lid)
{
    return port->lid && lid >> port->lmc == (unsigned)port->lid >> port->lmc;
}

static inline uint32_t model_port_capabilities(const struct model_port *port)
{
    return IBV_PORT_CM_SUP | (port->link == MODEL_ROCE ? IBV_PORT_IP_BASED_GIDS : 0);
}

/* The rate that is nearest to the port's speed. */
struct model_rate model_port_rate(const struct model_port *port);

/* The index of @pkey's partition in the port's table, a full member's if there is one; or -1. */
int model_pkey_index(const struct model_port *port, uint16_t pkey);

#endif
