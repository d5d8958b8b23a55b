/*
 * A verbs link: an RC queue pair for each lane, or a share of an XRC send queue pair.
 *
 * Its address:  scratch (8)  its rkey (4)  PSN (4)  reads served at once (1)  lanes (1), then for
 *               each a QP number or under XRC an SRQ number (4), then what xrc.h adds,
 *               then max_eager (4)
 */
#pragma once

#include "transport/verbs/card.h"

struct vbi_verbs_link {
    struct vbi_link base;
    struct vbi_card *card;
    struct vbi_cq *cq;
    struct ibv_wc polled;                     /* by vbi_verbs_receive(), which so needs no stack */
    struct vbi_lane *lane_of[VBI_QUEUES_MAX]; /* by the index of its receive queue */
    struct vbi_frame *early, **early_end;     /* came before `start` */
    struct ibv_qp *xrc_receiver;
    struct vbi_health receiver_health;
    struct vbi_rq *empty_queue; /* an SRQ with no buffers, if it receives no frames */
    bool is_connected, awaits_first_frame;
    bool has_reserved_cq; /* under XRC, its SRQ has instead */
    uint8_t peer_reads_in;
    uint64_t peer_scratch;
    uint32_t peer_scratch_rkey;
    uint32_t psn, cq_entries;
    uint32_t addresses[VBI_QUEUES_MAX]; /* as the peer names its lanes */
    uint32_t promised[VBI_QUEUES_MAX];  /* buffers of shared queues */
    struct vbi_node node, released_node;
    int64_t destroy_at, patience_ends_at;
    uint64_t end_id; /* of what its first lane had posted when it was released */
};

/* For the data path: the first started link at or after *@index, which then moves past it. */
static inline struct vbi_verbs_link *vbi_next_started_link(const struct vbi_verbs_iface *iface,
                                                           uint32_t *index)
{
    while (*index < iface->links_end) {
        struct vbi_verbs_link *link =
            atomic_load_explicit(&iface->links[(*index)++], memory_order_acquire);
        if (link && link->base.owner)
            return link;
    }
    return NULL;
}

static inline bool vbi_link_uses_xrc(const struct vbi_link *link)
{
    return link->lanes[0].queue && link->lanes[0].queue->is_shared;
}

static inline struct vbi_verbs_link *vbi_verbs_link(const struct vbi_link *link)
{
    return (struct vbi_verbs_link *)link;
}
