/* Receive queues, for one peer or shared, with their buffers. */
#pragma once

#include "transport/verbs/send_queue.h"

/* What a wr_id points to. The protocol's room follows it. */
struct vbi_receive {
    struct ibv_recv_wr wr;
    struct ibv_sge sge;
    uint64_t qpn; /* where an early frame came from */
    struct vbi_frame frame;
};

struct vbi_rq {
    struct vbi_buffers base;
    struct ibv_recv_wr *idle; /* besides those of `base` */
    uint8_t index;            /* among the context's queues */
    struct ibv_srq *srq;      /* of a shared queue, until it is closed */
    struct vbi_sq *sq;        /* whose queue pair has this queue, until it is closed */

    /* Set-up. */
    struct vbi_card *card;
    struct vbi_queue_spec spec;
    struct vbi_chunk *chunks;
    uint32_t buffer_count, promised;
    atomic_uint returning; /* of the promised buffers, those of links that are being destroyed */
    atomic_uint attached;  /* lanes of a shared queue */
    struct vbi_node node;  /* once it has been replaced */
};

static inline struct vbi_rq *vbi_rq_of(const struct vbi_buffers *buffers)
{
    return (struct vbi_rq *)buffers;
}

/* The context's queues as @device can serve them to one more peer. */
void vbi_rq_specs(const struct vbi_verbs_iface *iface, const struct vbi_device *device, bool xrc,
                  struct vbi_queues *queues);

/* Promise @entries of a receive completion queue that also has room for the shared queues. */
int vbi_rq_reserve_cq(struct vbi_card *card, vbi_cq_handler *handle, uint32_t entries,
                      struct vbi_cq **cq);

/* Create the card's shared queues, unless they exist. @xrc_cq is NULL for those of RC. */
int vbi_rqs_create_shared(struct vbi_card *card, struct vbi_cq *xrc_cq);

/* After a failure too, a *@rq that is set must be closed. */
int vbi_rq_create_private(struct vbi_sq *sq, const struct vbi_queue_spec *spec, unsigned index,
                          uint32_t reserve, struct vbi_rq **rq);

/* The queue is freed as soon as the protocol holds none of its frames. NULL does nothing. */
void vbi_rq_close(struct vbi_rq *rq);

/*
 * Admit one more peer to a shared queue, and store its credits in @credits. Where a missing buffer
 * would be fatal (iWARP) or would stall others (XRC), its credits and @reserve are backed by
 * buffers that no other peer is promised, and @promised says how many to give back.
 */
int vbi_rq_admit(struct vbi_rq *rq, uint32_t reserve, uint32_t *credits, uint32_t *promised);

/*
 * A failed poll may have lost completions, and nothing tells whose buffers those were. So further
 * links get new shared queues. The old ones go with their last link; 0 if none went.
 */
void vbi_rqs_replace(struct vbi_card *card);
int vbi_rqs_reap(struct vbi_verbs_iface *iface);
