/*
 * Send queues, and the work requests in them.
 *
 * A frame or a put outlives its posting: it holds all that is needed to post it again on another
 * link, until the card confirms it. Most frames are unsignalled, and a later completion confirms
 * them. On iWARP a completion proves nothing about the peer, so there a small read behind them
 * does.
 */
#ifndef VBI_SEND_QUEUE_H
#define VBI_SEND_QUEUE_H

#include "transport/memory.h"
#include "transport/station.h"

enum {
    VBI_INLINE_MAX = 216, /* fills a 256-byte request of an mlx5 card */
    VBI_SQ_SPARE = 3,     /* slots for confirming reads and VBI_OPEN */
    VBI_SQ_OWN = 3,       /* entries of the completion queue that no other queue can take */
    VBI_SQ_ALIGN = 512,   /* above any depth: wr_id is the queue's address plus a position */
    VBI_POSITION_MASK = VBI_SQ_ALIGN - 1,
};

enum vbi_work_kind {
    VBI_WORK_FRAME,
    VBI_WORK_PUT,
    VBI_WORK_GET,
    VBI_WORK_ATOMIC,
    VBI_WORK_WINDOW, /* binds or invalidates a memory window */
    VBI_WORK_CONFIRM
};

struct vbi_work {
    struct vbi_work *next;
    struct vbi_conn *conn; /* NULL if no connection waits for it */
    uint32_t *open;        /* the count that it is part of until confirmed */
    uint64_t order;        /* among its connection's works */
    struct vbi_bounce *bounce;
    uint8_t kind, attempts;
    struct ibv_sge sge;
    struct ibv_send_wr wr;
    uint8_t bytes[VBI_INLINE_MAX];

    /* For puts, gets, atomics and windows. */
    bool is_acknowledged; /* its completion was polled after its queue had stopped */
    uint32_t queue_serial;
    struct vbi_op *op;         /* whose buffer it reads or fills */
    struct vbi_region *region; /* that holds the local bytes; NULL if they are inline */
    struct vbi_link *link;
    uint64_t offset;          /* in the operation */
    struct vbi_remote remote; /* of a put */
};

struct vbi_sq {
    struct ibv_qp *qp;
    struct vbi_engine *engine;
    struct vbi_work *oldest, **end;
    uint32_t posted, retired;
    uint32_t limit; /* on works in flight; 0 while the queue may not be used */
    uint32_t unsignalled, signal_every, inline_bytes, depth;
    struct ibv_send_wr *unrung, *last_unrung;
    struct vbi_node unrung_node, failed_node;
    uint32_t serial;    /* tells it from an earlier queue at the same address */
    uint32_t ownerless; /* the count for works of no connection */
    bool is_stopped;
    enum ibv_wc_status failure;
    uint32_t failed_position;
    struct vbi_link *link; /* NULL for an XRC queue, which several share */

    struct vbi_cq *cq;

    /* Set-up, for XRC. */
    struct vbi_node xrc_node;
    uint64_t xrc_destination;
    uint32_t users, psn, peer_qpn;
};

/* @attr gives the type and the receiving half. This and vbi_sq_free() need the set-up lock. */
int vbi_sq_create(struct vbi_station *station, struct ibv_qp_init_attr_ex *attr, uint32_t depth,
                  uint32_t inline_bytes, struct vbi_sq **sq);

/* Its completions may still wait in the completion queue, so freeing is a separate step. */
void vbi_sq_destroy_qp(struct vbi_sq *sq);
void vbi_sq_free(struct vbi_sq *sq);

/* Halt the queue, and hand its unconfirmed works back to their connections. */
void vbi_sq_stop(struct vbi_sq *sq);

/* Note the first failure, or the cause of a flush, for vbi_engine_settle(). */
void vbi_sq_fail(struct vbi_sq *sq, enum ibv_wc_status status, uint32_t position);

/* The work that failed, if it is known. */
const struct vbi_work *vbi_sq_culprit(const struct vbi_sq *sq);

void vbi_sends_complete(struct vbi_engine *engine, const struct ibv_wc *wcs, int count);

/* Unsignalled works stay until their queue is used again, so idle peers may hold only half. */
static inline bool vbi_engine_signals_all(const struct vbi_engine *engine)
{
    return engine->works_posted >= VBI_WORKS_SHARED / 2;
}

/* When stalled peers hold the shared works, each queue still has two and a confirming read. */
static inline bool vbi_sq_has_room(const struct vbi_sq *sq)
{
    uint32_t in_flight = sq->posted - sq->retired;
    return in_flight < sq->limit &&
           (VBI_LIKELY(sq->engine->works_posted < VBI_WORKS_SHARED) || in_flight < VBI_SQ_OWN - 1);
}

struct vbi_work *vbi_work_allocate(void);

/* A work with no bounce buffer; NULL if memory has run out. */
static inline struct vbi_work *vbi_work_take(struct vbi_engine *engine)
{
    struct vbi_work *work = engine->spare_works;
    if (VBI_UNLIKELY(!work))
        return vbi_work_allocate();
    engine->spare_works = work->next;
    return work;
}

static inline void vbi_work_recycle(struct vbi_engine *engine, struct vbi_work *work)
{
    work->next = engine->spare_works;
    engine->spare_works = work;
}

#endif
