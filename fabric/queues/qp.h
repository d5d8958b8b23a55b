/* A queue pair, as its owner sees it. What peers see is in record.h. */
#ifndef FABRIC_QUEUES_QP_H
#define FABRIC_QUEUES_QP_H

#include "model/wire.h"
#include "packet/frame.h"
#include "queues/path.h"
#include "queues/srq.h"
#include "shared/service.h"

enum {
    MAX_RD_ATOMIC = 16,
    WIRE_MAX_RD_ATOMIC = 128 /* as rxe, since perftest asks for as many as its peer has */
};

static inline unsigned max_rd_atomic(void)
{
    return model_has_wire() ? WIRE_MAX_RD_ATOMIC : MAX_RD_ATOMIC;
}

#define MAX_MESSAGE_BYTES (1U << 30)
#define QKEY_CONTROLLED (1U << 31)

/* The retry state of the next WQE to execute. */
struct retries {
    uint64_t next_try_ns; /* 0 before the first */
    uint32_t busy, rnr_naks;
    uint8_t unanswered;
    bool was_delayed, is_captured;
};

/* The WQEs that have not completed. Those before @next have executed. */
struct send_queue {
    struct wqe *oldest, *next, *newest;
    uint32_t rd_atomics;             /* executed reads and atomics that have not completed */
    uint32_t executed, acknowledged; /* the sequence number of the latest of each */
    struct retries retries;
    uint64_t ack_deadline_ns; /* 0 unless the oldest's ACK has been lost */
    uint8_t ack_timeouts;
    struct node active;    /* see schedule.c */
    uint64_t clocks_ns[2]; /* for the schedule's use */
};

/* What a capture has shown of one generation of a queue pair. */
struct captured_counts {
    uint64_t generation;
    uint32_t msn, read_msn; /* requests completed; on iWARP, sends and reads begun */
    bool has_sequence_nak;
};

struct qp {
    union {
        struct ibv_qp ibv;
        struct ibv_qp_ex ex;
    };
    struct object object;
    struct qp_record *record;
    struct cq *send_cq, *recv_cq;
    struct srq *srq;
    struct ibv_qp_cap cap;
    struct scope scope;
    bool signals_all, blocks_loopback;

    struct lock lock; /* guards the fields from here to @random */
    uint64_t status;  /* the record's, when last seen */
    struct settings settings;
    const struct model_port *port;
    uint32_t psn;
    uint32_t posted;
    _Atomic uint32_t released; /* the last WQE that polling has freed */
    struct path path;
    struct send_queue sq;
    struct wqe *reordered; /* a packet that the `reorder` fault is delaying */
    struct timer timer;
    bool awaits_peer; /* on iWARP, the peer must send first */
    bool is_iwarp_connected;
    bool crosses_wire; /* it is connected to a peer there */
    unsigned marks_reported;
    struct captured_counts captured;
    uint64_t random;

    struct wire_qp *wire; /* NULL unless the fabric has a wire */

    struct rq rq; /* unless it has an SRQ or receives nothing */

    /* Under the control lock: */
    struct node bucket;
    struct node *attachments;
    struct xrcd *xrcd;
    struct reference *reference; /* on an XRC receive QP */

    struct batch *batch; /* for the ibv_wr_*() interface */

    struct frame_route iwarp_route; /* for captures */
};

static inline enum ibv_qp_state qp_state(const struct qp *qp)
{
    return status_state(qp->status);
}

static inline bool qp_is_reliable(const struct qp *qp)
{
    return qp->ibv.qp_type != IBV_QPT_UC && qp->ibv.qp_type != IBV_QPT_UD;
}

/* NULL if it receives nothing. */
static inline struct shared_rq *qp_shared_rq(const struct qp *qp)
{
    return qp->srq ? qp->srq->rq.shared : qp->rq.shared;
}

/* The remote SRQ number under XRC, or 0. A cached path is valid for one destination. */
static inline uint32_t qp_destination(const struct qp *qp, const struct ibv_send_wr *wr)
{
    return qp->ibv.qp_type == IBV_QPT_XRC_SEND ? wr->qp_type.xrc.remote_srqn : 0;
}

void qp_raise(struct qp *qp, enum ibv_event_type type);

/* Flush its own receives to @cq, or drop them if that is NULL. No sender may still be active. */
void qp_flush_receives(struct qp *qp, struct cq *cq);

#endif
