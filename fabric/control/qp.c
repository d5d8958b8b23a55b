#include "control/qp.h"

#include "engine/qp_state.h"
#include "engine/requester.h"
#include "engine/schedule.h"
#include "engine/transmit.h"
#include "engine/wire.h"
#include "engine/wire_qp.h"
#include "memory/views.h"
#include "model/wire.h"

#include <errno.h>
#include <stdlib.h>

enum {
    /* TCP's time-out, as an ACK timeout and a retry count: about four seconds in all. */
    TCP_TIMEOUT = 17,
    TCP_RETRIES = 7
};

static struct qps {
    struct node *buckets[QP_BUCKETS];
    uint64_t created;
} qps;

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
    qp->timer.fire = requester_on_timer;
    qp->random = model_random_stream(qps.created++);
    record_load(record, &qp->settings);
    list_add(&qps.buckets[qp->ibv.qp_num % QP_BUCKETS], &qp->bucket);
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
    qp->reference = reference_add(TABLE_REFERENCES, status_number(record->status),
                                  record_reference_name(record));
    if (qp->reference)
        return record;
    record_destroy(record);
    return NULL;
}

static int create_queues(struct qp *qp)
{
    /* Claim this thread's accessor now, so that a lack of room does not fail the first post. */
    int error = accessor_get() ? open_receive_queue(qp) : ENOMEM;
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

int qp_create(struct qp *qp)
{
    if (!model_has_wire())
        return create_queues(qp);
    qp->wire = wire_qp_create(qp);
    int error = qp->wire ? create_queues(qp) : ENOMEM;
    if (error)
        free(qp->wire);
    else
        wire_attach(qp);
    return error;
}

int qp_open(struct qp *qp, uint32_t number)
{
    qp->reference =
        reference_add(TABLE_REFERENCES, number, (struct reference_name){{qp->xrcd->id}});
    if (!qp->reference)
        return ENOMEM;
    uint64_t status;
    for (struct qp_record *record; (record = record_find(number, &status));) {
        if (record->type != IBV_QPT_XRC_RECV || record->xrcd != qp->xrcd->id)
            break;
        /* Advance the version, so that a process that is closing the QP sees our reference. */
        if (record_move(record, status, status_state(status))) {
            adopt(qp, record, status);
            return 0;
        }
    }
    reference_drop(TABLE_REFERENCES, qp->reference);
    return EINVAL;
}

static void close_xrc_qp(struct qp *qp)
{
    struct qp_record *record = qp->record;
    reference_drop(TABLE_REFERENCES, qp->reference);
    for (;;) {
        model_id owner = record->owner;
        uint64_t status = record->status;
        if (status_number(status) != qp->ibv.qp_num || status_state(status) == STATE_GONE ||
            record_find_new_owner(record))
            return;
        if (cas32(&record->owner, owner, model_self) && record_move(record, status, STATE_GONE))
            break;
    }
    record_destroy(record);
}

void qp_destroy(struct qp *qp)
{
    list_remove(&qp->bucket);
    if (qp->reference) {
        close_xrc_qp(qp);
        return;
    }
    if (qp->wire)
        wire_detach(qp);
    qp_lock(qp);
    requester_drain(qp);
    transmit_reordered(qp);
    record_clear(qp->record);
    qp_catch_up(qp);
    qp_unlock(qp);
    schedule_remove(qp);
    record_destroy(qp->record);
    close_receive_queue(qp);
    free(qp->wire);
    views_collect();
}

struct qp *qp_find(uint32_t number)
{
    LIST_EACH (struct qp, qp, qps.buckets[number % QP_BUCKETS], bucket)
        if (qp->ibv.qp_num == number)
            return qp;
    return NULL;
}

bool qp_has_unpolled(uint32_t qpn)
{
    control_lock();
    struct qp *qp = qp_find(qpn);
    bool has_unpolled = qp && qp->recv_cq && !cq_is_empty(qp->recv_cq);
    control_unlock();
    return has_unpolled;
}

static int start_iwarp(struct qp *qp)
{
    qp->psn = 0;
    record_store(qp->record, &qp->settings);
    record_expect_psn(qp->record, qp->status, 0);
    qp->is_iwarp_connected = record_move(qp->record, qp->status, IBV_QPS_RTS);
    qp_catch_up(qp);
    return qp->is_iwarp_connected ? 0 : EINVAL;
}

int iwarp_connect(const struct model_port *local, uint32_t qpn, const struct model_port *peer,
                  uint32_t peer_qpn, struct frame_route route, bool initiator, uint8_t ord,
                  uint8_t ird)
{
    int error = EINVAL;
    control_lock();
    struct qp *qp = qp_find(qpn);
    if (qp && qp->object.context->device->index == local->device) {
        qp_lock(qp);
        if (qp_state(qp) < IBV_QPS_RTS) {
            qp->port = local;
            qp->iwarp_route = route;
            qp->settings = (struct settings){
                .dest_qpn = peer_qpn,
                .iwarp_peer = peer->index,
                .iwarp_accepted = !initiator,
                .port = local->number,
                .access = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
                .mtu = min_u64(local->mtu, peer->mtu),
                .timeout = TCP_TIMEOUT,
                .retry_cnt = TCP_RETRIES,
                .max_rd_atomic = ord,
                .max_dest_rd_atomic = ird,
            };
            error = start_iwarp(qp);
        }
        qp_unlock(qp);
    }
    control_unlock();
    return error;
}

void iwarp_close(const struct model_port *local, uint32_t qpn)
{
    uint64_t status;
    struct qp_record *record = shared ? record_find(qpn, &status) : NULL;
    if (record && record->device == local->device && status_state(status) != IBV_QPS_RESET)
        record_fail(record, status, 0);
}

void qps_review(unsigned bucket)
{
    LIST_EACH (struct qp, qp, qps.buckets[bucket], bucket) {
        qp_lock(qp);
        qp_report_marks(qp);
        if (qp->awaits_peer)
            requester_resume(qp);
        qp_unlock(qp);
    }
}

void qps_after_fork(void)
{
    qps = (struct qps){0};
}
