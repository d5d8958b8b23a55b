/* A shared receive queue, plain or XRC. These functions need the control lock. */
#ifndef FABRIC_QUEUES_SRQ_H
#define FABRIC_QUEUES_SRQ_H

#include "queues/cq.h"

struct srq {
    struct ibv_srq ibv;
    struct object object;
    struct rq rq;
    struct node *cqs; /* the CQs that its queue pairs' receives complete on */
    /* For XRC: */
    struct xrcd *xrcd;
    struct cq *cq;
    struct qp_record *record;
};

/* Count a queue pair whose receives complete on @cq. Returns 0 or ENOMEM. */
int srq_join_cq(struct srq *srq, struct cq *cq);
void srq_leave_cq(struct srq *srq, struct cq *cq);

/* Raise IBV_EVENT_SRQ_LIMIT_REACHED where it is due. */
void srqs_review_limits(void);

#endif
