/* Receive buffers, for one peer or shared, and the messages that arrive in them. */
#ifndef VBI_RECV_QUEUE_H
#define VBI_RECV_QUEUE_H

#include "transport/station.h"

/* How loans.c finds a message that the program holds. */
enum vbi_loan {
    VBI_LOAN_LISTED,
    VBI_LOAN_IN_TREE,
    VBI_LOAN_KEPT
};

/* A frame that has arrived: in its receive buffer, or copied out to the heap. */
struct vbi_msg {
    struct vbi_node node;
    uint8_t *body;
    uint64_t len;
    struct vbi_rq *rq;         /* whose buffer it occupies; NULL on the heap */
    struct vbi_lane *lane;     /* that is owed a credit for it, if any */
    struct vbi_stream *stream; /* once it is queued */
    uint32_t seq;
    uint32_t charge; /* what it holds of the stream's window; 0 once it is taken in */
    uint32_t loans;  /* the program's, and those of operations that use its bytes */
    uint8_t type;
    uint8_t loan;      /* enum vbi_loan */
    bool is_reported;  /* by VB_EV_LARGE */
    uint64_t intake;   /* what it holds of the context's intake budget */
    uint32_t wire_qpn; /* checked once its link is adopted */
    struct ibv_recv_wr wr;
    struct ibv_sge sge;
};

struct vbi_rq {
    struct ibv_recv_wr *idle; /* buffers that wait to be reposted together */
    uint32_t idle_count, batch;
    uint32_t held, held_max; /* by queued messages */
    uint8_t index;           /* among the context's queues */
    struct ibv_srq *srq;
    struct ibv_qp *qp; /* of a queue for one peer; NULL once that is destroyed */
    struct vbi_link *link;

    /* Set-up. */
    struct vbi_station *station;
    struct vbi_queue_spec spec;
    struct vbi_chunk *chunks;
    uint32_t buffer_count, promised;
    atomic_uint returning; /* of the promised buffers, those of links that are being destroyed */
    atomic_uint attached, users; /* lanes of a shared queue, until they are destroyed; and freed */
    struct vbi_node node;        /* once it has been replaced */
};

size_t vbi_rq_stride(const struct vbi_queue_spec *spec);

/* The most buffers that a shared queue will ever have. */
uint32_t vbi_rq_capacity(const struct vbi_queue_spec *spec, const struct vbi_device *device);

/* Both post their buffers. @xrc_cq is for an X queue. */
int vbi_rq_create_shared(struct vbi_station *station, const struct vbi_queue_spec *spec,
                         unsigned index, struct vbi_cq *xrc_cq, struct vbi_rq **rq);
int vbi_rq_create_private(struct vbi_link *link, struct ibv_qp *qp,
                          const struct vbi_queue_spec *spec, unsigned index, uint32_t reserve,
                          struct vbi_rq **rq);
void vbi_rq_destroy(struct vbi_rq *rq);

/*
 * Admit one more peer to a shared queue, and store its credits in @credits. Where a missing buffer
 * would be fatal (iWARP) or would stall others (XRC), its credits and @reserve are backed by
 * buffers that no other peer is promised, and @promised says how many to give back.
 */
int vbi_rq_admit(struct vbi_rq *rq, uint32_t reserve, uint32_t *credits, uint32_t *promised);

/*
 * A failed poll may have lost completions, and nothing tells whose buffers those were. So further
 * links get new shared queues. The old ones go with their last link; false if none went.
 */
void vbi_rqs_replace(struct vbi_station *station);
bool vbi_rqs_reap(struct vbi_engine *engine);

/* Post the idle buffers now. */
void vbi_rq_repost(struct vbi_rq *rq);

static inline void vbi_rq_return(struct vbi_rq *rq, struct vbi_msg *msg)
{
    msg->wr.next = rq->idle;
    rq->idle = &msg->wr;
    if (VBI_UNLIKELY(++rq->idle_count >= rq->batch))
        vbi_rq_repost(rq);
}

#endif
