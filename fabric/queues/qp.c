/* The life of a queue pair, and what follows when it changes state. */
#include "queues/qp.h"

#include "base/kernel.h"
#include "engine/requester.h"
#include "engine/schedule.h"
#include "memory/views.h"
#include "memory/visit.h"
#include "model/explain.h"
#include "queues/events.h"

#include <errno.h>

static struct qps {
    struct node *buckets[NOTICE_BUCKETS];
    uint64_t created;
} qps;

void qp_raise(struct qp *qp, enum ibv_event_type type)
{
    event_raise(&qp->object, (struct ibv_async_event){.element.qp = &qp->ibv, .event_type = type});
}

static void report_marks(struct qp *qp)
{
    static const struct {
        enum mark mark;
        enum ibv_event_type event;
    } events[] = {
        {MARK_HEARD_IN_RTR, IBV_EVENT_COMM_EST},
        {MARK_ACCESS_ERROR, IBV_EVENT_QP_ACCESS_ERR},
        {MARK_REQUEST_ERROR, IBV_EVENT_QP_REQ_ERR},
        {MARK_FATAL, IBV_EVENT_QP_FATAL},
    };
    unsigned marks = qp->record->marks;
    if (qp_state(qp) != IBV_QPS_ERR)
        marks &= MARK_HEARD_IN_RTR; /* The others are set just before the state. */
    for (size_t i = 0; i < COUNT_OF(events); i++)
        if (marks & ~qp->marks_reported & events[i].mark)
            qp_raise(qp, events[i].event);
    qp->marks_reported = marks;
}

/* Afterwards the rings hold nothing more for this queue pair, and never will from this life. */
static void stop_receiving(struct qp *qp)
{
    if (!qp->recv_cq)
        return;
    visitors_await_number(qp->ibv.qp_num);
    cq_settle_surely(qp->recv_cq);
    if (qp->srq && member_of(model_self)->has_orphans)
        service_call(model_self, CALL_ORPHANS);
}

static void flush(struct qp *qp)
{
    /* TCP delivers its acknowledgements before the end of the stream. */
    if (qp->is_iwarp_connected)
        send_complete_executed(qp);
    send_flush(qp);
    if (qp->rq.shared)
        rq_flush(&qp->rq, qp->recv_cq, qp->ibv.qp_num);
    if (qp->srq)
        qp_raise(qp, IBV_EVENT_QP_LAST_WQE_REACHED);
}

static void forget_work(struct qp *qp)
{
    if (qp->send_cq)
        cq_purge(qp->send_cq, qp->ibv.qp_num, NULL);
    if (qp->recv_cq && qp->recv_cq != qp->send_cq)
        cq_purge(qp->recv_cq, qp->ibv.qp_num, NULL);
    if (qp->rq.shared)
        rq_flush(&qp->rq, NULL, 0);
    send_discard(qp);
}

COLD void qp_catch_up(struct qp *qp)
{
    uint64_t before = qp->status;
    qp->status = qp->record->status;
    qp->link.responder = NULL;
    if (qp->hold && status_number(qp->status) == qp->ibv.qp_num)
        record_load(qp->record, &qp->settings); /* Another process may have changed them. */
    report_marks(qp);
    if (status_life(qp->status) == status_life(before))
        return;

    if (state_receives(status_state(before)))
        stop_receiving(qp);
    if (qp_state(qp) == IBV_QPS_ERR)
        flush(qp);
    else
        forget_work(qp);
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
        rq_flush(&qp->rq, qp->recv_cq, qp->ibv.qp_num);
    qp_unlock(qp);
}

__attribute__((flatten)) int qp_post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr,
                                          struct ibv_recv_wr **bad)
{
    struct qp *qp = (struct qp *)ibv;
    int error = model_call_fails(MODEL_CALL_ibv_post_recv);
    if (UNLIKELY(!error && (!qp->rq.shared || object_is_inherited(&qp->object) ||
                            status_state(PEEK(qp->record->status)) == IBV_QPS_RESET)))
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

static int open_receive_queue(struct qp *qp)
{
    if (!qp->recv_cq)
        return 0;
    if (qp->srq)
        return srq_join_cq(qp->srq, qp->recv_cq);
    if (rq_create(&qp->rq, qp->cap.max_recv_wr, qp->cap.max_recv_sge, qp->scope.pd))
        return ENOMEM;
    int error = cq_add_receives(qp->recv_cq, qp->rq.depth);
    if (error)
        rq_destroy(&qp->rq);
    return error;
}

static void close_receive_queue(struct qp *qp)
{
    if (qp->srq) {
        srq_leave_cq(qp->srq, qp->recv_cq);
    } else if (qp->recv_cq) {
        cq_remove_receives(qp->recv_cq, qp->rq.depth);
        rq_destroy(&qp->rq);
    }
}

static void adopt(struct qp *qp, struct qp_record *record, uint64_t status)
{
    qp->record = record;
    qp->status = status;
    qp->ibv.handle = qp->ibv.qp_num = qp->scope.number = status_number(status);
    qp->ibv.state = status_state(status);
    qp->rq.scope.number = qp->scope.number;
    qp->scope.owner = model_self;
    qp->marks_reported = record->marks;
    qp->timer.fire = send_on_timer;
    qp->random = model_random_stream(qps.created++);
    record_load(record, &qp->settings);
    list_add(&qps.buckets[qp->ibv.qp_num % NOTICE_BUCKETS], &qp->bucket);
}

static struct qp_record *create_record(struct qp *qp)
{
    struct qp_record *record = record_create(&(struct identity){
        .type = qp->ibv.qp_type,
        .device = context_of(qp->ibv.context)->device->index,
        .rq = arena_offset(qp_shared_rq(qp)),
        .cq = qp->recv_cq ? arena_offset(qp->recv_cq->shared) : 0,
        .pd = qp->scope.pd,
        .receive_pd = qp->srq ? qp->srq->rq.scope.pd : qp->scope.pd,
        .xrcd = qp->xrcd ? qp->xrcd->id : 0,
    });
    if (!record || !qp->xrcd)
        return record;
    qp->hold = hold_take(TABLE_HOLDS, status_number(record->status), record_hold_name(record));
    if (qp->hold)
        return record;
    record_destroy(record);
    return NULL;
}

int qp_create(struct qp *qp)
{
    /* Better to fail now than when the first request is posted. */
    int error = visitor_get() ? open_receive_queue(qp) : ENOMEM;
    if (error)
        return error;
    struct qp_record *record = create_record(qp);
    if (!record) {
        close_receive_queue(qp);
        return ENOMEM;
    }
    if (qp->ibv.qp_type == IBV_QPT_UD)
        qp_shared_rq(qp)->serves_ud = true;
    adopt(qp, record, record->status);
    return 0;
}

int qp_open(struct qp *qp, uint32_t number)
{
    qp->hold = hold_take(TABLE_HOLDS, number, (struct hold_name){{qp->xrcd->id}});
    if (!qp->hold)
        return ENOMEM;
    uint64_t status;
    for (struct qp_record *record; (record = record_find(number, &status));) {
        if (record->type != IBV_QPT_XRC_RECV || record->xrcd != qp->xrcd->id)
            break;
        /* A new version makes a last holder, who may have missed our hold, look again. */
        if (record_move(record, status, status_state(status))) {
            adopt(qp, record, status);
            return 0;
        }
    }
    hold_release(TABLE_HOLDS, qp->hold);
    return EINVAL;
}

static void let_go(struct qp *qp)
{
    struct qp_record *record = qp->record;
    hold_release(TABLE_HOLDS, qp->hold);
    for (;;) {
        model_id owner = record->owner;
        uint64_t status = record->status;
        if (status_number(status) != qp->ibv.qp_num || status_state(status) == STATE_GONE ||
            record_find_heir(record))
            return;
        if (swap_if(&record->owner, owner, model_self) && record_move(record, status, STATE_GONE))
            break;
    }
    record_destroy(record);
}

void qp_destroy(struct qp *qp)
{
    list_remove(&qp->bucket);
    if (qp->hold) {
        let_go(qp);
        return;
    }
    qp_lock(qp);
    send_drain(qp);
    send_release_held(qp);
    record_clear(qp->record);
    qp_catch_up(qp);
    qp_unlock(qp);
    schedule_remove(qp);
    record_destroy(qp->record);
    close_receive_queue(qp);
    views_collect();
}

struct qp *qp_find(uint32_t number)
{
    LIST_EACH (struct qp, qp, qps.buckets[number % NOTICE_BUCKETS], bucket)
        if (qp->ibv.qp_num == number)
            return qp;
    return NULL;
}

bool device_has_unpolled(uint32_t qpn)
{
    control_lock();
    struct qp *qp = qp_find(qpn);
    bool has_unpolled = qp && qp->recv_cq && !cq_is_empty(qp->recv_cq);
    control_unlock();
    return has_unpolled;
}

void qps_review(unsigned bucket)
{
    LIST_EACH (struct qp, qp, qps.buckets[bucket], bucket) {
        qp_lock(qp);
        report_marks(qp);
        if (qp->awaits_peer)
            send_resume(qp);
        qp_unlock(qp);
    }
}

void qps_forget(void)
{
    qps = (struct qps){0};
}
