/*
 * A verbs link: an RC queue pair for each lane, or a share of an XRC send queue pair.
 *
 * Its address:  scratch (8)  its rkey (4)  PSN (4)  reads served at once (1)  lanes (1), then for
 *               each a QP number or under XRC an SRQ number (4), then what xrc.h adds
 */
#pragma once

#include "transport/verbs/card.h"

struct vbi_verbs_link {
    struct vbi_link base;
    struct vbi_card *card;
    struct vbi_cq *cq;
    struct vbi_lane *lane_of[VBI_QUEUES_MAX]; /* by the index of its receive queue */
    struct vbi_frame *early, **early_end;     /* came before `start` */
    struct ibv_qp *xrc_receiver;
    bool is_connected, awaits_first_frame;
    uint8_t peer_reads_in;
    uint64_t peer_scratch;
    uint32_t peer_scratch_rkey;
    uint32_t psn, cq_entries;
    uint32_t addresses[VBI_QUEUES_MAX]; /* as the peer names its lanes */
    uint32_t promised[VBI_QUEUES_MAX];  /* buffers of shared queues */
    unsigned poll_failures;             /* its card's, when it was made */
    struct vbi_node node, released_node;
    int64_t destroy_at;
};

static inline bool vbi_link_uses_xrc(const struct vbi_link *link)
{
    return link->lanes[0].queue && link->lanes[0].queue->is_shared;
}

static inline struct vbi_verbs_link *vbi_verbs_link(const struct vbi_link *link)
{
    return (struct vbi_verbs_link *)link;
}
