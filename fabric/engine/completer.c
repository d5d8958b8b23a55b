#include "engine/completer.h"

#include "base/watchpoint.h"
#include "engine/retry.h"
#include "engine/schedule.h"
#include "model/explain.h"

#include <stdlib.h>

static const char *status_name(enum ibv_wc_status status)
{
#define NAME(status) [status] = #status
    static const char *const names[] = {
        NAME(IBV_WC_LOC_LEN_ERR),  NAME(IBV_WC_LOC_QP_OP_ERR),   NAME(IBV_WC_LOC_PROT_ERR),
        NAME(IBV_WC_MW_BIND_ERR),  NAME(IBV_WC_REM_INV_REQ_ERR), NAME(IBV_WC_REM_ACCESS_ERR),
        NAME(IBV_WC_REM_OP_ERR),   NAME(IBV_WC_RETRY_EXC_ERR),   NAME(IBV_WC_RNR_RETRY_EXC_ERR),
        NAME(IBV_WC_BAD_RESP_ERR),
    };
#undef NAME
    return names[status];
}

__attribute__((noinline)) void completer_signal(struct qp *qp, uint32_t sequence, struct ibv_wc wc)
{
    wc.qp_num = qp->ibv.qp_num;
    cq_complete(qp->send_cq, &(struct cqe){wc, &qp->released, sequence});
}

void completer_complete(const struct request *request, uint32_t sequence)
{
    struct ibv_wc wc = {.wr_id = request->wr->wr_id, .status = request->status};
    /* A card leaves these undefined after a failure, so no program may rely on them. */
    if (wc.status == IBV_WC_SUCCESS) {
        wc.opcode = request->operation->completion;
        wc.byte_len = request->length;
    }
    if (wc.status != IBV_WC_SUCCESS || is_signalled(request->qp, request->wr))
        completer_signal(request->qp, sequence, wc);
}

static struct wqe *take_oldest(struct send_queue *sq)
{
    struct wqe *wqe = sq->oldest;
    if (!wqe)
        return NULL;
    sq->oldest = wqe->next;
    sq->ack_deadline_ns = sq->ack_timeouts = 0;
    if (wqe == sq->next) {
        sq->next = wqe->next;
        sq->retries = (struct retries){0};
    } else {
        sq->rd_atomics -= wqe_operation(wqe)->is_rd_atomic;
    }
    return wqe;
}

void completer_flush(struct qp *qp)
{
    unsigned flushed = 0;
    qp->awaits_peer = false;
    for (struct wqe *wqe; (wqe = take_oldest(&qp->sq)); flushed++) {
        struct request request;
        request_init(&request, qp, &wqe->wr);
        request.status = IBV_WC_WR_FLUSH_ERR;
        if (wqe->plan)
            schedule->release(wqe);
        completer_complete(&request, wqe->sequence);
        free(wqe);
    }
    if (flushed)
        model_explain("QP %#x is in %s, so %u send %s with IBV_WC_WR_FLUSH_ERR", qp->ibv.qp_num,
                      state_name(status_state(qp->record->status)), flushed,
                      flushed == 1 ? "request completes" : "requests complete");
}

void completer_discard(struct qp *qp)
{
    for (struct wqe *wqe; (wqe = take_oldest(&qp->sq)); free(wqe))
        if (wqe->plan)
            schedule->release(wqe);
    free(qp->reordered);
    qp->reordered = NULL;
    qp->awaits_peer = false;
    qp->released = qp->posted;
    timer_cancel(&qp->timer);
}

COLD void completer_explain_failure(const struct request *request)
{
    request_explain(request, "completes with %s", status_name(request->status));
}

/* Change the state first, so that a program that polls the CQE finds the QP in error. */
static COLD void fail(struct request *request, uint32_t sequence)
{
    struct qp *qp = request->qp;
    qp->sq.acknowledged = sequence - 1; /* No later request succeeds. */
    if (qp_is_reliable(qp))
        record_fail(qp->record, qp->status, 0);
    else
        record_move(qp->record, qp->status, IBV_QPS_SQE);
    completer_complete(request, sequence);
    completer_flush(qp);
}

/* These two return false if the request has failed. */
static bool complete_request(struct request *request, struct wqe *wqe)
{
    uint32_t sequence = wqe->sequence;
    take_oldest(&request->qp->sq);
    if (wqe->plan)
        schedule->release(wqe);
    if (request->status == IBV_WC_SUCCESS)
        completer_complete(request, sequence);
    else
        fail(request, sequence);
    free(wqe);
    return request->status == IBV_WC_SUCCESS;
}

static bool complete_acknowledged(struct request *request, struct wqe *wqe)
{
    request->status = IBV_WC_SUCCESS;
    if (wqe->plan && !schedule->completes(request, wqe))
        completer_explain_failure(request);
    return complete_request(request, wqe);
}

uint64_t completer_step(struct qp *qp, uint64_t now_ns, bool *failed)
{
    struct wqe *wqe = qp->sq.oldest;
    if (!wqe || wqe->state == WQE_POSTED)
        return NO_DEADLINE;
    struct request request;
    request_init(&request, qp, &wqe->wr);
    if (wqe->state == WQE_FAILED) {
        request.status = wqe->status;
        *failed = !complete_request(&request, wqe);
        return 0;
    }
    uint64_t due_ns = wqe->plan ? schedule->completion_due(&request, wqe, now_ns) : 0;
    if (due_ns > now_ns || (due_ns = ack_await(&request, wqe, now_ns)))
        return due_ns;
    if (request.status == IBV_WC_SUCCESS) {
        *failed = !complete_acknowledged(&request, wqe);
    } else {
        completer_explain_failure(&request);
        *failed = !complete_request(&request, wqe);
    }
    return 0;
}

bool completer_finish_executed(struct qp *qp)
{
    struct wqe *wqe;
    bool failed = false;
    watchpoints_pause();
    while ((wqe = qp->sq.oldest) && wqe->state == WQE_EXECUTED && ack_has_arrived(qp, wqe)) {
        struct request request;
        request_init(&request, qp, &wqe->wr);
        failed = !complete_acknowledged(&request, wqe);
    }
    if (wqe && wqe->state == WQE_FAILED)
        completer_step(qp, 0, &failed);
    watchpoints_resume();
    return failed;
}
