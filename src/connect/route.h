/* A way to reach a peer: a method, one of our ports and one of its. */
#pragma once

#include "connect/agent.h"

/* It holds values, not pointers, since the snapshot and the profile can be replaced. */
struct vbi_route {
    struct vbi_port_name from, to;
    uint8_t from_ip[16], to_ip[16];
    uint32_t scope;
    uint8_t method, priority, distance, queue_count;
    bool has_ip, uses_xrc;
    bool lacks_cm;      /* rdma_cm does not listen at to_ip */
    bool lacks_profile; /* there is no profile: rdma_cm finds the ports from the address */
    bool is_ruled_out;
    uint8_t penalty;
};

/* The routes to a peer, best first. */
struct vbi_plan {
    struct vbi_route *routes;
    unsigned count;
};

/* NULL if @port has no such entry. */
const vb_gid *vbi_find_gid(const vb_port *port, const uint8_t raw[16], unsigned type);

/* Name a port, with its default GID and partition. */
void vbi_port_name(const vb_port *port, const struct vbi_device *device,
                   struct vbi_port_name *name);

/* Find @from's GID and partition in @port's tables as they are now. */
int vbi_path_make(const vb_port *port, const struct vbi_port_name *from,
                  const struct vbi_port_name *to, uint8_t service_level, struct vbi_path *path);
