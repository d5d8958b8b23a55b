/* Work queue elements: checking a send work request, and copying it to the send queue. */
#ifndef FABRIC_ENGINE_WQE_H
#define FABRIC_ENGINE_WQE_H

#include "engine/request.h"

enum wqe_state {
    WQE_POSTED,
    WQE_EXECUTED,
    WQE_FAILED /* it completes with its status once those before it have completed */
};

/* A copy of a work request. It refers to no memory of the caller's but the registered buffers. */
struct wqe {
    struct wqe *next;
    uint32_t sequence; /* in the send queue */
    enum wqe_state state;
    enum ibv_wc_status status;
    const struct model_port *responder_port; /* once it has executed; NULL if it needs no ACK */
    uint32_t psn, packets; /* once it has executed across the wire, or been reordered */
    void *response;        /* its request's, once it has executed */
    void *plan;            /* the schedule's state for this WQE */
    struct ibv_send_wr wr;
    union {
        struct ah ah;
        struct {
            struct ibv_mw mw;
            struct ibv_mr mr;
        };
    };
    struct ibv_sge sges[]; /* and then any inline data */
};

/* Check @wr, which follows @earlier unposted ones, and set up @request. Returns 0 or an errno. */
int wqe_check(struct request *request, struct qp *qp, const struct ibv_send_wr *wr,
              uint32_t earlier);

static inline const struct operation *wqe_operation(const struct wqe *wqe)
{
    return &operations_by_opcode[wqe->wr.opcode];
}

/* Whether a fence or max_rd_atomic makes @wqe wait, with @rd_atomics outstanding before it. */
static inline bool wqe_awaits_rd_atomics(const struct qp *qp, const struct wqe *wqe,
                                         uint32_t rd_atomics)
{
    return rd_atomics &&
           ((wqe->wr.send_flags & IBV_SEND_FENCE) ||
            (wqe_operation(wqe)->is_rd_atomic && rd_atomics >= qp->settings.max_rd_atomic));
}

/* Returns a WQE to free(), or NULL. With @whole it also copies the payload, already gathered. */
struct wqe *wqe_copy(struct request *request, bool whole);

#endif
