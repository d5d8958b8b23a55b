/* Send queues: making and stopping them, and turning their completions into progress. */
#pragma once

#include "transport/verbs/card.h"

enum {
    /* A wr_id is the queue's address plus the low bits of the request's id. */
    VBI_SQ_ALIGN = 256,
    VBI_WR_ID_MASK = VBI_SQ_ALIGN - 1,
    VBI_OWN_ENTRIES = VBI_OWN_SLOTS + 1 /* of the completion queue, which no other queue can take */
};

struct vbi_sq {
    struct vbi_send_queue base;
    struct ibv_qp *qp;
    struct vbi_verbs_iface *iface;
    int32_t to_signal,
        signal_every; /* the first counts unsignalled requests down from the second */
    uint32_t signalled, depth, max_inline;
    struct vbi_link *link; /* NULL for an XRC queue, which several share */
    struct vbi_cq *cq;
    struct vbi_health health;
    bool is_only_flushed; /* it has failed, and no completion has said why */
    int32_t abandoned;    /* requests in flight when it stopped, which still use the iface's room */
    size_t ring_bytes;    /* its part of the iface's `rings` */

    /* Set-up, for XRC. */
    struct vbi_node xrc_node;
    uint64_t xrc_destination;
    uint32_t users, psn, peer_qpn;
};

static inline struct vbi_sq *vbi_sq_of(const struct vbi_lane *lane)
{
    return (struct vbi_sq *)lane->queue;
}

/* Choose the iface's sizes, from the memory that may be pinned. */
void vbi_sending_init(struct vbi_verbs_iface *iface);

/* Promise VBI_OWN_ENTRIES of a send completion queue. */
int vbi_sq_reserve_cq(struct vbi_card *card, struct vbi_cq **cq);

/* @attr gives the type and the receiving half. This and vbi_sq_free() need the set-up lock. */
int vbi_sq_create(struct vbi_card *card, struct ibv_qp_init_attr_ex *attr, enum vbi_ring_use use,
                  struct vbi_sq **sq);

/* Its completions may still wait in the completion queue, so freeing is a separate step. */
void vbi_sq_destroy_qp(struct vbi_sq *sq);
void vbi_sq_free(struct vbi_sq *sq);

void vbi_sq_stop(struct vbi_sq *sq);

/* Offer an XRC queue to no further link. */
void vbi_sq_withdraw(struct vbi_sq *sq);

/* Tell the protocol of a failure that no request is to blame for. */
void vbi_sq_fail(struct vbi_sq *sq, enum ibv_wc_status status);
