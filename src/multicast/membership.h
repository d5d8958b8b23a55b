/*
 * A membership: an endpoint that is no connection. Its sends wait in the connection's list of
 * pending operations, and its packets are copied into the connection's inbox.
 */
#ifndef VBI_MEMBERSHIP_H
#define VBI_MEMBERSHIP_H

#include "endpoint/endpoint.h"
#include "multicast/tap.h"

#include <verbena/multicast.h>

/* What the private thread has found, for the data path. Guarded by the context's lock. */
struct vbi_tidings {
    bool has_grant;
    struct vbi_grant grant;
    struct vbi_error failure;
};

struct vbi_membership {
    vb_ep ep;
    struct vbi_member member;
    vb_multicast_options options;
    struct vbi_place place;
    struct vbi_tap tap;
    vb_multicast_info info;
    struct vbi_op last_flush; /* holds a closing endpoint open until its packets have left */

    /* The private thread's, once it has joined. */
    struct vbi_ticket ticket;
    struct vbi_watch watch;
    struct vbi_port_watch port_watch;
    uint8_t gid_index; /* of the latest grant */
    struct vbi_timer retry, close_deadline;
    int64_t retry_gap_ns;
    struct vbi_tidings tidings;
    atomic_bool has_tidings;
};

static inline struct vbi_membership *vbi_membership_of(vb_ep *ep)
{
    return VBI_OWNER(ep, struct vbi_membership, ep);
}

/* membership.c */
int vbi_membership_read_options(const char *call, vb_ctx *ctx, const char *group,
                                const vb_multicast_options *given, vb_multicast_options *options);
int vbi_membership_join(vb_ctx *ctx, const char *group, const vb_multicast_options *options,
                        bool blocks_loopback, vb_ep **ep);

/* Leave at once, keeping this thread's last failure. */
void vbi_membership_discard(vb_ep *ep);

/* traffic.c */
extern const struct vbi_tap_events vbi_traffic_events;
void vbi_traffic_submit(vb_ep *ep, struct vbi_op *op);

/* upkeep.c: have the private thread renew the membership, and bound the time to close. */
int vbi_upkeep_start(struct vbi_membership *membership);
void vbi_upkeep_close_soon(struct vbi_membership *membership);
void vbi_upkeep_stop(struct vbi_membership *membership);

#endif
