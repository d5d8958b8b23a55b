#include "engine/qp_state.h"

#include "engine/completer.h"
#include "engine/wire_qp.h"
#include "memory/access_wait.h"
#include "model/explain.h"

#include <errno.h>

static void (*_Atomic on_failure)(const struct model_port *local, uint32_t qpn);

void iwarp_on_failure(void (*failed)(const struct model_port *local, uint32_t qpn))
{
    on_failure = failed;
}

static void iwarp_report_failure(struct qp *qp)
{
    void (*failed)(const struct model_port *, uint32_t) = on_failure;
    if (failed)
        failed(qp->port, qp->ibv.qp_num);
}

void qp_report_marks(struct qp *qp)
{
    static const struct {
        enum mark mark;
        enum ibv_event_type event;
    } events[] = {
        {MARK_RECEIVED_IN_RTR, IBV_EVENT_COMM_EST},
        {MARK_ACCESS_ERROR, IBV_EVENT_QP_ACCESS_ERR},
        {MARK_REQUEST_ERROR, IBV_EVENT_QP_REQ_ERR},
        {MARK_FATAL, IBV_EVENT_QP_FATAL},
    };
    unsigned marks = qp->record->marks;
    if (qp_state(qp) != IBV_QPS_ERR)
        marks &= MARK_RECEIVED_IN_RTR; /* Error marks count only once the state is ERR. */
    for (size_t i = 0; i < COUNT_OF(events); i++)
        if (marks & ~qp->marks_reported & events[i].mark)
            qp_raise(qp, events[i].event);
    qp->marks_reported = marks;
}

/* Afterwards the rings have no more CQEs for this generation of the queue pair, and get none. */
static void stop_receiving(struct qp *qp)
{
    if (!qp->recv_cq)
        return;
    accessors_await_qp(qp->ibv.qp_num);
    cq_drain_ring_or_wait(qp->recv_cq);
    if (qp->srq && member_of(model_self)->has_orphans)
        service_request(model_self, TASK_ORPHANS);
}

static void flush(struct qp *qp)
{
    /* iWARP runs over TCP, which delivers the ACKs that were sent before the connection closed. */
    if (qp->is_iwarp_connected)
        completer_finish_executed(qp);
    completer_flush(qp);
    if (qp->rq.shared)
        qp_flush_receives(qp, qp->recv_cq);
    if (qp->srq)
        qp_raise(qp, IBV_EVENT_QP_LAST_WQE_REACHED);
}

static void discard_work(struct qp *qp)
{
    if (qp->send_cq)
        cq_purge(qp->send_cq, qp->ibv.qp_num, NULL);
    if (qp->recv_cq && qp->recv_cq != qp->send_cq)
        cq_purge(qp->recv_cq, qp->ibv.qp_num, NULL);
    if (qp->rq.shared)
        qp_flush_receives(qp, NULL);
    completer_discard(qp);
}

COLD void qp_catch_up(struct qp *qp)
{
    uint64_t before = qp->status;
    qp->status = qp->record->status;
    qp->path.responder = NULL;
    if (qp->reference && status_number(qp->status) == qp->ibv.qp_num)
        record_load(qp->record, &qp->settings); /* Another process may have changed them. */
    qp_report_marks(qp);
    if (status_generation(qp->status) == status_generation(before))
        return;

    if (qp->wire)
        wire_qp_stop(qp);
    if (state_receives(status_state(before)))
        stop_receiving(qp);
    if (qp_state(qp) == IBV_QPS_ERR)
        flush(qp);
    else
        discard_work(qp);
    if (qp->is_iwarp_connected)
        iwarp_report_failure(qp);
    qp->is_iwarp_connected = false;
}

void qp_break(struct qp *qp, unsigned marks)
{
    qp_lock(qp);
    record_fail(qp->record, qp->status, marks);
    qp_catch_up(qp);
    qp_unlock(qp);
}

static COLD int refuse_receive(struct qp *qp)
{
    if (object_is_inherited(&qp->object))
        return refuse_inherited("ibv_post_recv");
    if (!qp->rq.shared)
        return model_refuse(EINVAL, "ibv_post_recv: QP %#x has no receive queue of its own%s",
                            qp->ibv.qp_num, qp->srq ? "; use ibv_post_srq_recv" : "");
    return model_refuse(EINVAL, "ibv_post_recv: QP %#x is in RESET; move it to INIT first",
                        qp->ibv.qp_num);
}

static COLD void flush_late_receives(struct qp *qp)
{
    qp_lock(qp);
    if (qp_state(qp) == IBV_QPS_ERR)
        qp_flush_receives(qp, qp->recv_cq);
    qp_unlock(qp);
}

__attribute__((flatten)) int qp_post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr,
                                          struct ibv_recv_wr **bad)
{
    struct qp *qp = (struct qp *)ibv;
    int error = model_call_fails(MODEL_CALL_ibv_post_recv);
    if (UNLIKELY(!error && (!qp->rq.shared || object_is_inherited(&qp->object) ||
                            status_state(READ_ONCE(qp->record->status)) == IBV_QPS_RESET)))
        error = refuse_receive(qp);
    if (UNLIKELY(error)) {
        *bad = wr;
        return error;
    }
    error = rq_post(&qp->rq, wr, bad, "ibv_post_recv: QP");
    if (UNLIKELY(status_state(qp->record->status) == IBV_QPS_ERR))
        flush_late_receives(qp);
    return error;
}
