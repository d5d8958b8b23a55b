#include "queues/qp.h"

#include "model/explain.h"
#include "queues/events.h"

void qp_raise(struct qp *qp, enum ibv_event_type type)
{
    event_raise(&qp->object, (struct ibv_async_event){.element.qp = &qp->ibv, .event_type = type});
}

void qp_flush_receives(struct qp *qp, struct cq *cq)
{
    struct rq *rq = &qp->rq;
    uint32_t qpn = qp->ibv.qp_num;
    unsigned flushed = 0;
    if (receive_observer)
        receive_observer->emptied(rq->shared);
    if (cq)
        lock_take(&cq->lock);
    lock_take(&rq->lock);
    for (uint32_t i = 0; i < rq->depth; i++) {
        struct receive *receive = &rq->receives[(rq->next + i) % rq->depth];
        if (receive->state != RECEIVE_POSTED)
            continue;
        receive->state = cq ? RECEIVE_COMPLETED : RECEIVE_FREE;
        if (!cq)
            continue;
        flushed++;
        cq_add(cq,
               &(struct cqe){
                   .wc = {.wr_id = receive->wr_id, .status = IBV_WC_WR_FLUSH_ERR, .qp_num = qpn},
                   .release = &receive->state,
                   .released = RECEIVE_FREE,
               });
    }
    /* Skip a whole lap, so that a suspended sender's rq_give_back() fails when it wakes. */
    rq->posted += rq->shared->order_mask + 1;
    rq->shared->taken = rq->posted;
    rq->shared->posted = rq->posted;
    lock_release(&rq->lock);
    if (cq)
        lock_release(&cq->lock);
    if (flushed) {
        model_explain("QP %#x is in ERR, so %u %s with IBV_WC_WR_FLUSH_ERR", qpn, flushed,
                      flushed == 1 ? "receive completes" : "receives complete");
        cq_notify(cq->shared, true);
    }
}
