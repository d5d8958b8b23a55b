/*
 * A membership: an endpoint that is no connection. Its sends wait in the connection's pending
 * queue, and its packets are copied into the connection's unexpected queue.
 */
#pragma once

#include "api/endpoint.h"
#include "multicast/address.h"
#include "transport/verbs/ud.h"

#include <verbena/multicast.h>

struct vbi_membership {
    vb_ep ep;
    struct vbi_member member;
    vb_multicast_options options;
    struct vbi_multicast_port port;
    struct vbi_ud *ud;
    struct vbi_ud_address *group;
    vb_multicast_info info;
    struct vbi_op last_flush; /* holds a closing endpoint open until its packets have left */

    /* Owned by renewal.c. After the join, the context's lock guards these. */
    struct vbi_join join;
    struct vbi_watch watch;
    struct vbi_port_watch port_watch;
    struct vbi_timer retry, close_deadline;
    int64_t retry_gap_ns;
    bool has_new_grant;
    struct vbi_error failure;
    atomic_bool has_news; /* of those two, for the data path */
};

static inline struct vbi_membership *vbi_membership_of(vb_ep *ep)
{
    return VBI_OWNER(ep, struct vbi_membership, ep);
}
