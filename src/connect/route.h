/* The ways to reach a peer, best first: a method, one of our ports and one of its. */
#ifndef VBI_ROUTE_H
#define VBI_ROUTE_H

#include "connect/agent.h"

struct vbi_session;

/* It holds values, not pointers, since the snapshot and the profile can be replaced. */
struct vbi_route {
    struct vbi_port_name from, to;
    uint8_t from_ip[16], to_ip[16];
    uint32_t scope;
    uint8_t method, priority, distance, queue_count;
    bool has_ip, uses_xrc;
    bool lacks_cm; /* rdma_cm does not listen at to_ip */
    bool is_blind; /* there is no profile: rdma_cm finds the ports from the address */
    bool is_ruled_out;
    uint8_t penalty;
};

struct vbi_plan {
    struct vbi_route *routes;
    unsigned count;
};

/* From the peer's profile. What does not apply goes into the session's notes. */
int vbi_plan_make(struct vbi_session *session, struct vbi_plan *plan);

/* Without a profile: rdma_cm to each of @addresses, or to the GUID of the session's target. */
int vbi_plan_blindly(struct vbi_session *session, const union vbi_sockaddr *addresses, int count,
                     struct vbi_plan *plan);
void vbi_plan_free(struct vbi_plan *plan);

/* NULL if all are ruled out. */
struct vbi_route *vbi_plan_best(struct vbi_plan *plan);

/* Try other ports before those of @silent, and its other methods before that one. */
void vbi_plan_defer(struct vbi_plan *plan, const struct vbi_route *silent);
void vbi_plan_rule_out(struct vbi_plan *plan, const struct vbi_route *declined);

/* Name a port, with its default GID and partition. */
void vbi_port_name(const vb_port *port, const struct vbi_device *device,
                   struct vbi_port_name *name);

/* Find @from's GID and partition in @port's tables as they are now. */
int vbi_path_make(const vb_port *port, const struct vbi_port_name *from,
                  const struct vbi_port_name *to, uint8_t service_level, struct vbi_path *path);

#endif
