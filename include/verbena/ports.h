/* Verbena: cards, ports, addresses and routes. Needs no context. Include <verbena.h>. */
#ifndef VERBENA_PORTS_H
#define VERBENA_PORTS_H

#include <sys/socket.h>
#include <verbena/base.h>

/* Kinds of link. */
#define VB_LINK_IB 1
#define VB_LINK_ROCE 2
#define VB_LINK_IWARP 3

/* Kinds of GID. */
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
    uint32_t type; /* VB_GID_... */
} vb_gid;

/* An IP address that belongs to a port. */
typedef struct vb_address {
    const struct vb_address *next;
    const struct vb_port *port;
    const struct sockaddr *sockaddr; /* ready for rdma_cm, with its scope if link-local */
    const char *interface;
    const vb_gid *gid; /* the GID to use with it: RoCE v2 before v1 */
    uint32_t prefix_len;
    uint16_t pkey, pkey_index;
} vb_address;

typedef struct vb_port {
    const struct vb_port *next; /* of the same device */
    const struct vb_device *device;
    const vb_gid *gids;
    const vb_address *addresses; /* link-local ones last */
    const char *problem;         /* why it cannot be used, with the cure; NULL if it can */
    uint64_t guid;               /* in host byte order */
    uint32_t number;
    uint32_t link;         /* VB_LINK_... */
    uint32_t capabilities; /* VB_CAN_... */
    uint32_t mtu;          /* the active one, in bytes */
    uint16_t lid;
    uint16_t pkey; /* the default one, at index 0 */
    uint8_t active;
    uint8_t needs_grh;
} vb_port;

typedef struct vb_device {
    const struct vb_device *next;
    const char *name;
    const vb_port *ports;
    const char *problem; /* why it cannot be opened, with the cure; NULL if it can */
    uint64_t guid;       /* in host byte order */
} vb_device;

/* A read-only snapshot of this host's cards. */
typedef struct vb_host {
    const vb_device *devices;
} vb_host;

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

#endif
