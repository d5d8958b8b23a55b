/*
 * Verbena: cards, ports, addresses and routes. Needs no context. Include <verbena.h>.
 *
 * The library allocates these structs, and later versions may append fields. Reach them through
 * their pointers: a list follows `next` until NULL. They last as long as their snapshot or route.
 */
#ifndef VERBENA_PORTS_H
#define VERBENA_PORTS_H

#include <sys/socket.h>
#include <verbena/base.h>

/* Kinds of link. */
#define VB_LINK_IB 1
#define VB_LINK_ROCE 2
#define VB_LINK_IWARP 3

/* Kinds of GID. An iWARP port has one of the first kind, which holds its MAC address. */
#define VB_GID_IB 1
#define VB_GID_ROCE_V1 2
#define VB_GID_ROCE_V2 3

/* What a port can do. */
#define VB_CAN_UD 0x1u
#define VB_CAN_SRQ 0x2u
#define VB_CAN_XRC 0x4u
#define VB_CAN_ATOMICS 0x8u
#define VB_CAN_MULTICAST 0x10u

/* A valid entry of a port's GID table. */
typedef struct vb_gid {
    const struct vb_gid *next;
    uint8_t raw[16];
    uint32_t index;
    uint32_t type;         /* VB_GID_... */
    const char *interface; /* on RoCE, the GID's network interface; otherwise NULL */
} vb_gid;

/* A partition that an InfiniBand port is a member of. */
typedef struct vb_pkey {
    const struct vb_pkey *next;
    uint16_t value; /* the top bit is set for a full member */
    uint16_t index;
} vb_pkey;

/* A network interface that belongs to a port, whether or not it has an address. */
typedef struct vb_interface {
    const struct vb_interface *next;
    const char *name;
    uint32_t index;
    uint8_t is_up;
} vb_interface;

/* An IP address that belongs to a port. */
typedef struct vb_address {
    const struct vb_address *next;
    const struct vb_port *port;
    const struct sockaddr *sockaddr; /* ready for rdma_cm, with its scope if link-local */
    const char *interface;
    const vb_gid *gid; /* the GID to use with it: RoCE v2 before v1 */
    uint32_t prefix_len;
    uint16_t pkey, pkey_index;
    uint8_t is_standby; /* a bond's address that rdma_cm binds to another of its ports */
} vb_address;

/* A port of a card. */
typedef struct vb_port {
    const struct vb_port *next; /* of the same device */
    const struct vb_device *device;
    const vb_gid *gids;          /* those that this process can use */
    const vb_gid *foreign_gids;  /* those whose interface is in another network namespace */
    const vb_address *addresses; /* link-local ones last */
    const vb_interface *interfaces;
    const vb_pkey *pkeys;
    const char *problem;    /* why it cannot be used, with the cure; NULL if it can */
    const char *problem_id; /* the same as one stable word, like vb_error_id() */
    const char *state;      /* "down", "init", "armed" or "active" */
    const char *methods;    /* the connection methods that it supports, comma-separated */
    uint64_t guid;          /* in host byte order */
    uint32_t number;
    uint32_t link;         /* VB_LINK_... */
    uint32_t capabilities; /* VB_CAN_... */
    uint32_t mtu;          /* the active one, in bytes */
    uint32_t max_mtu;
    uint32_t max_message; /* bytes in one work request */
    uint32_t speed_mbps;  /* 0 if the card does not say */
    uint16_t lid;
    uint16_t sm_lid; /* the subnet manager's */
    uint16_t pkey;   /* the default one, at index 0 */
    uint8_t is_active;
    uint8_t needs_grh;
} vb_port;

/* A snapshot: see below. */
typedef struct vb_host vb_host;

/* A card. */
typedef struct vb_device {
    const struct vb_device *next;
    const char *name;
    const vb_port *ports;
    const char *problem; /* why it cannot be opened, with the cure; NULL if it can */
    const char *problem_id;
    const char *firmware;
    uint64_t guid; /* in host byte order; virtual functions often have 0 */
    uint64_t max_region_bytes;
    uint32_t vendor_id, part_id;
    uint32_t max_queue_pairs;
    uint32_t max_queue_depth;
    uint32_t max_completions; /* in one completion queue */
    uint32_t max_scatter;     /* buffers in one work request */
    uint32_t max_reads_out;   /* reads and atomics that a queue pair may have in flight */
    uint32_t max_reads_in;    /* those that it can serve at once */
    int32_t numa_node;        /* -1 if unknown */
    const vb_host *host;      /* the snapshot that lists it. Since 1.1. */
} vb_device;

/* A read-only snapshot of this host's cards. */
struct vb_host {
    const vb_device *devices; /* in order of name */
    const char *name;
    const vb_address *other_addresses; /* those that belong to no port: port and gid are NULL */
    const char *problem;               /* why there is no card, with the cure; NULL if there is */
    const char *cm_problem;            /* why the cards cannot use rdma_cm; NULL if they can */
    uint8_t has_ipc_lock; /* this process's CAP_IPC_LOCK lifts its memlock limit. Since 1.1. */
};

/**
 * List every card and port with its addresses and capabilities. Free it with vb_host_free().
 *
 * A host with no card gives an empty list, not an error.
 */
VB_API int vb_discover(const vb_host **host);

/**
 * Free a snapshot. NULL does nothing.
 */
VB_API void vb_host_free(const vb_host *host);

/**
 * Find the ports that have an IP address.
 *
 * Several ports may have @address, as under a bond. Give NULL as @after for the first, and then the
 * last result for the next. The port number in @address is ignored, and so is a scope of 0.
 *
 * Returns the address as that port has it, or NULL if there is no more.
 */
VB_API const vb_address *vb_host_find_address(const vb_host *host, const struct sockaddr *address,
                                              const vb_address *after);

/**
 * Test whether a list such as "mlx5_0:1,ib1" selects @port of @host.
 *
 * @list is written like the ports of vb_options. NULL selects every port; VERBENA_PORTS is not
 * read.
 *
 * Returns 1 or 0, or a negative code if @list is malformed or an item of it matches nothing. In a
 * list that starts with ^, and so leaves ports out, an item need not match.
 */
VB_API int vb_port_selected(const vb_host *host, const vb_port *port, const char *list);

/**
 * Check that this process's RDMA cgroups leave room for more use of @device.
 *
 * @contexts counts opens of the card, of which a process needs two, one of them for rdma_cm.
 * @objects counts queue pairs, regions and other verbs objects. A container cannot see the limits
 * of cgroups above its own.
 *
 * Returns 0, or VB_ELIMIT with the limit and its file in vb_error(). Since 1.1.
 */
VB_API int vb_device_check_room(const vb_device *device, uint32_t contexts, uint32_t objects);

/* One step of resolving a name to a route. */
typedef struct vb_step {
    const struct vb_step *next;
    const char *subject; /* "name", "address", "port", "gid" or "path" */
    const char *text;    /* what was chosen or skipped, and why */
    uint8_t passed_over;
} vb_step;

/* The path from a port of this host to a port of a peer. */
typedef struct vb_route {
    const vb_step *steps;
    const vb_port *port;
    const vb_gid *gid;
    const vb_address *address;           /* NULL if the route needs no IP address */
    const struct sockaddr *peer_address; /* with its port number; NULL likewise */
    uint8_t peer_gid[16];
    uint32_t mtu; /* bytes; on RoCE and iWARP this end's, and the peer's may be smaller */
    uint32_t service_level;
    uint16_t peer_lid; /* 0 except on InfiniBand */
    uint16_t pkey, pkey_index;
    uint8_t reserved[2];
    uint8_t traffic_class; /* what a connection would use. Since 1.1. */
} vb_route;

/* Options of vb_resolve(). The variable named beside a field supplies its default. */
typedef struct vb_resolve_options {
    uint32_t size;
    uint32_t flags;      /* none yet */
    const char *ports;   /* VERBENA_PORTS: the ports to start from */
    uint32_t timeout_ms; /* VERBENA_TIMEOUT_MS; 10,000 */
    uint32_t reserved;   /* must be 0 */
} vb_resolve_options;
#define VB_RESOLVE_OPTIONS(...) VB_MAKE_(vb_resolve_options, __VA_ARGS__)

/**
 * Find the route to a host, an address or a port GUID. Free it with vb_route_free().
 *
 * @target is written as for vb_connect(). If a listener is there, it is asked over TCP which ports
 * it has, so that the route is the one that vb_connect() would take; its program sees nothing.
 * Without one, every address of the name is tried by neighbour discovery and path queries to the
 * subnet manager, so no program need be running on the peer.
 *
 * Returns 0, or VB_EUNREACH with the reason for each address in vb_error().
 */
VB_API int vb_resolve(const char *target, const vb_resolve_options *options,
                      const vb_route **route);

/**
 * Free a route and all that it points to. NULL does nothing.
 */
VB_API void vb_route_free(const vb_route *route);

#endif
