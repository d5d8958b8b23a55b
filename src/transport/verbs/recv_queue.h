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
    /* Idle buffers besides those of `base`. The list follows `before_idle`, and has no NULL at its
     * end. */
    struct ibv_recv_wr before_idle, *last_idle;
    uint8_t index;       /* among the context's queues */
    struct ibv_srq *srq; /* of a shared queue, until it is closed */
    struct vbi_sq *sq;   /* whose queue pair has this queue, until it is closed */

    /* Set-up. */
    struct vbi_card *card;
    struct vbi_queue_spec spec;
    struct vbi_chunk *chunks;
    uint32_t buffer_count;

    /* Of a shared queue: set-up too, and owned by shared_queue.c. */
    struct vbi_health health;
    struct vbi_cq *xrc_cq;
    uint32_t xrc_entries;
    uint32_t capacity, promised;
    atomic_uint returning; /* of the promised buffers, those of links that are being destroyed */
    uint32_t attached;     /* links */
    size_t grown_bytes;    /* its part of the iface's growth_left */
    bool is_armed;         /* for the limit event */
    struct vbi_node node;
};

static inline struct vbi_rq *vbi_rq_of(const struct vbi_buffers *buffers)
{
    return (struct vbi_rq *)buffers;
}

/* The context's queues as @device can serve them to one more peer. */
void vbi_rq_specs(const struct vbi_verbs_iface *iface, const struct vbi_device *device, bool xrc,
                  struct vbi_queues *queues);

static inline size_t vbi_buffer_stride(const struct vbi_queue_spec *spec)
{
    enum {
        CACHE_LINE = 64
    };
    return VBI_ROUND_UP((size_t)spec->size + VBI_FRAME_HEAD, CACHE_LINE);
}

/* With no buffers yet. NULL if memory has run out. */
struct vbi_rq *vbi_rq_create(struct vbi_card *card, const struct vbi_queue_spec *spec,
                             unsigned index);

/* Pin and post @count more. Unless @limit is 0, also arm an SRQ's limit event with it. */
int vbi_rq_add_buffers(struct vbi_rq *rq, uint32_t count, uint32_t limit);

/* After a failure too, a *@rq that is set must be closed. */
int vbi_rq_create_private(struct vbi_sq *sq, const struct vbi_queue_spec *spec, unsigned index,
                          uint32_t reserve, struct vbi_rq **rq);

/* The queue is freed as soon as the protocol holds none of its frames. NULL does nothing. */
void vbi_rq_close(struct vbi_rq *rq);
