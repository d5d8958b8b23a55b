/* A way to reach a peer: a method, one of our ports and one of its. */
#pragma once

#include "connect/agent.h"

/* It holds values, not pointers, since the snapshot and the profile can be replaced. */
struct vbi_route {
    struct vbi_port_name from, to;
    uint8_t from_ip[16], to_ip[16];
    uint64_t pair; /* the same for all methods between these two ends */
    uint32_t scope, speed_mbps;
    uint16_t peer_label;
    uint8_t method, priority, tier, queue_count;
    bool has_ip, uses_xrc, is_doubtful;
    bool lacks_ud;      /* at either end */
    bool shares_source; /* another interface has from_ip too, so rdma_cm might bind to that */
    bool lacks_cm;      /* rdma_cm does not listen at to_ip */
    bool lacks_profile; /* there is no profile, so only rdma_cm knows the peer's port */
    bool is_ambiguous;  /* tcp: it leads to this host, and the peer may be on another */
    bool is_known;      /* tcp: it leads to where TCP last reached the peer */

    bool is_ruled_out;
    uint8_t penalty;   /* for silence */
    uint8_t suspicion; /* how many ports it shares with the link that was lost */
};

/* The routes to a peer, best first. */
struct vbi_plan {
    struct vbi_route *routes;
    unsigned count;
};

/* Name a port, with its default GID and partition. */
void vbi_port_name(const struct vbi_agent *agent, const vb_port *port,
                   const struct vbi_device *device, struct vbi_port_name *name);

/* Find @from's GID and partition in @port's tables as they are now. */
int vbi_path_make(const vb_port *port, const struct vbi_port_name *from,
                  const struct vbi_port_name *to, struct vbi_path *path);

/* Whether an InfiniBand router lies on @path, so that only a path record has the LID to send to. */
bool vbi_path_is_routed(const vb_port *port, const struct vbi_path *path);

/* Put what the user has set in place of what rdma_cm, the subnet manager or the peer gave. */
void vbi_path_obey(const struct vbi_agent *agent, struct vbi_path *path);
