/* A request is tried as it is posted. Only one that cannot be done yet, and those behind it, wait.
 */
#include "engine/requester.h"

#include "engine/work.h"
#include "memory/region.h"
#include "model/explain.h"

#include <errno.h>
#include <stdlib.h>

enum {
    RETRY_FOR_EVER = 7,
    ACK_TIMEOUT_UNIT_NS = 4096,
    SHORTEST_WAIT_US = 20,
    BUSY_DOUBLINGS = 9,      /* up to 10 ms */
    NOT_READY_DOUBLINGS = 6, /* a short RNR timer must not keep a core busy */
    HOLD_MS = 1
};

static const char *status_name(enum ibv_wc_status status)
{
#define NAME(status) [status] = #status
    static const char *const names[] = {
        NAME(IBV_WC_LOC_LEN_ERR), NAME(IBV_WC_LOC_QP_OP_ERR),   NAME(IBV_WC_LOC_PROT_ERR),
        NAME(IBV_WC_MW_BIND_ERR), NAME(IBV_WC_REM_INV_REQ_ERR), NAME(IBV_WC_REM_ACCESS_ERR),
        NAME(IBV_WC_REM_OP_ERR),  NAME(IBV_WC_RETRY_EXC_ERR),   NAME(IBV_WC_RNR_RETRY_EXC_ERR),
    };
#undef NAME
    return names[status];
}

/* 0 means the longest, 655 ms; from 2 on, each code is 1.5 or 1.33 times the one before. */
static uint64_t rnr_timer_ns(unsigned code)
{
    code = code ? code : 32;
    return code == 1 ? 10 * US : (uint64_t)(code % 2 ? 15 * US : 10 * US) << code / 2;
}

static inline bool is_signalled(const struct qp *qp, const struct ibv_send_wr *wr)
{
    return qp->signals_all || (wr->send_flags & IBV_SEND_SIGNALED);
}

static __attribute__((noinline)) void signal_completion(struct qp *qp, uint32_t sequence,
                                                        struct ibv_wc wc)
{
    wc.qp_num = qp->ibv.qp_num;
    cq_complete(qp->send_cq, &(struct completion){wc, &qp->released, sequence});
}

static void complete(const struct request *request, uint32_t sequence)
{
    struct ibv_wc wc = {.wr_id = request->wr->wr_id, .status = request->status};
    /* A card leaves these undefined after a failure, so no program may rely on them. */
    if (wc.status == IBV_WC_SUCCESS) {
        wc.opcode = request->operation->completion;
        wc.byte_len = request->length;
    }
    if (wc.status != IBV_WC_SUCCESS || is_signalled(request->qp, request->wr))
        signal_completion(request->qp, sequence, wc);
}

static struct pending *take_first(struct qp *qp)
{
    struct pending *pending = qp->backlog;
    if (pending)
        qp->backlog = pending->next;
    qp->retries = (struct retries){0};
    return pending;
}

void send_flush(struct qp *qp)
{
    unsigned flushed = 0;
    qp->awaits_peer = false;
    for (struct pending *pending; (pending = take_first(qp)); flushed++) {
        struct request request;
        work_describe(&request, qp, &pending->wr);
        request.status = IBV_WC_WR_FLUSH_ERR;
        complete(&request, pending->sequence);
        free(pending);
    }
    if (flushed)
        model_explain("QP %#x is in %s, so %u send %s with IBV_WC_WR_FLUSH_ERR", qp->ibv.qp_num,
                      state_name(qp_state(qp)), flushed,
                      flushed == 1 ? "request completes" : "requests complete");
}

void send_discard(struct qp *qp)
{
    for (struct pending *pending; (pending = take_first(qp));)
        free(pending);
    free(qp->held);
    qp->held = NULL;
    qp->awaits_peer = false;
    qp->released = qp->posted;
    timer_cancel(&qp->timer);
}

/* The state changes first, so that whoever polls the completion finds it changed. */
static COLD void fail(struct request *request, uint32_t sequence)
{
    struct qp *qp = request->qp;
    request_explain(request, "completes with %s", status_name(request->status));
    if (qp_is_reliable(qp))
        record_fail(qp->record, qp->status, 0);
    else
        record_move(qp->record, qp->status, IBV_QPS_SQE);
    complete(request, sequence);
    qp_catch_up(qp);
    send_flush(qp);
}

static COLD enum verdict act_locally(struct request *request)
{
    const struct ibv_send_wr *wr = request->wr;
    const char *problem = wr->opcode == IBV_WR_BIND_MW
                              ? window_bind(&request->qp->scope, wr)
                              : window_invalidate(&request->qp->scope, wr->invalidate_rkey);
    return problem ? request_ends(request, FAILED, IBV_WC_MW_BIND_ERR, "%s", problem) : DONE;
}

static inline enum verdict attempt(struct request *request)
{
    return UNLIKELY(request->operation->is_local) ? act_locally(request) : transmit(request);
}

static uint64_t growing_wait_ns(uint32_t tries, uint32_t doublings)
{
    return (uint64_t)SHORTEST_WAIT_US * US << smaller(tries, doublings);
}

static bool wait_for_receive(struct request *request)
{
    struct qp *qp = request->qp;
    unsigned limit = qp->settings.rnr_retry, tries = qp->retries.not_ready;
    if (limit != RETRY_FOR_EVER && tries >= limit) {
        request->status = IBV_WC_RNR_RETRY_EXC_ERR;
        return false;
    }
    uint64_t wait_ns = rnr_timer_ns(qp->link.settings.min_rnr_timer);
    if (!tries)
        request_explain(request, "is retried every %.2f ms (the peer's min_rnr_timer)%s",
                        (double)wait_ns / MS, limit == RETRY_FOR_EVER ? ", for ever" : "");
    uint64_t floor_ns = growing_wait_ns(tries / 4, NOT_READY_DOUBLINGS);
    timer_set(&qp->timer, wait_ns > floor_ns ? wait_ns : floor_ns);
    qp->retries.not_ready += tries < UINT32_MAX;
    qp->retries.unanswered = 0;
    return true;
}

static void wait_for_answer(struct request *request)
{
    struct qp *qp = request->qp;
    if (!qp->settings.timeout) {
        request_explain(request, "gets no answer and, with timeout 0, waits for ever");
        return;
    }
    request_explain(request, "gets no answer (try %u of %u)", qp->retries.unanswered + 1,
                    qp->settings.retry_cnt + 1);
    qp->retries.unanswered++;
    timer_set(&qp->timer, (uint64_t)ACK_TIMEOUT_UNIT_NS << qp->settings.timeout);
}

/* Arrange the next attempt. Returns false if there is to be none. */
static COLD bool wait_to_retry(struct request *request, enum verdict verdict)
{
    struct qp *qp = request->qp;
    switch (verdict) {
    case NOT_READY:
        return wait_for_receive(request);
    case DROPPED:
        wait_for_answer(request);
        return true;
    case BUSY:
        timer_set(&qp->timer, growing_wait_ns(qp->retries.busy++, BUSY_DOUBLINGS));
        return true;
    case HELD:
        request_explain(request, "waits");
        qp->awaits_peer = true;
        return true;
    default:
        return false;
    }
}

static enum verdict attempt_again(struct request *request)
{
    struct qp *qp = request->qp;
    if (qp->retries.unanswered <= qp->settings.retry_cnt)
        return attempt(request);
    return request_ends(request, FAILED, IBV_WC_RETRY_EXC_ERR,
                        "QP %#x answered none of %u tries, for the reasons given before",
                        qp->settings.dest_qpn, qp->retries.unanswered);
}

void send_resume(struct qp *qp)
{
    if (qp->awaits_peer && !(qp->record->marks & MARK_HEARD))
        return;
    qp->awaits_peer = false;
    while (qp->backlog && qp_state(qp) == IBV_QPS_RTS) {
        struct request request;
        work_describe(&request, qp, &qp->backlog->wr);
        enum verdict verdict = attempt_again(&request);
        if (verdict != DONE && wait_to_retry(&request, verdict))
            return;
        struct pending *pending = take_first(qp);
        if (verdict == DONE)
            complete(&request, pending->sequence);
        else
            fail(&request, pending->sequence);
        free(pending);
    }
}

void send_on_timer(struct timer *timer)
{
    struct qp *qp = CONTAINER_OF(timer, struct qp, timer);
    qp_lock(qp);
    send_release_held(qp);
    send_resume(qp);
    qp_unlock(qp);
}

bool send_hold(struct request *request)
{
    struct qp *qp = request->qp;
    if (qp->held)
        return false;
    qp->held = work_copy(request, true);
    timer_set(&qp->timer, HOLD_MS * MS);
    return qp->held;
}

void send_release_held(struct qp *qp)
{
    struct pending *held = qp->held;
    if (!held)
        return;
    qp->held = NULL;
    struct request request;
    work_describe(&request, qp, &held->wr);
    transmit_late(&request);
    free(held);
}

static COLD int enqueue(struct request *request)
{
    struct qp *qp = request->qp;
    struct pending *pending = work_copy(request, false);
    if (!pending)
        return model_refuse(ENOMEM, "ibv_post_send: QP %#x: out of memory", qp->ibv.qp_num);
    pending->sequence = ++qp->posted;
    *(qp->backlog ? &qp->backlog_end->next : &qp->backlog) = pending;
    qp->backlog_end = pending;
    return 0;
}

static inline int submit(struct request *request)
{
    struct qp *qp = request->qp;
    if (UNLIKELY(qp->backlog || qp_state(qp) != IBV_QPS_RTS))
        return enqueue(request);
    enum verdict verdict = attempt(request);
    if (LIKELY(verdict == DONE))
        complete(request, ++qp->posted);
    else if (wait_to_retry(request, verdict))
        return enqueue(request);
    else
        fail(request, ++qp->posted);
    return 0;
}

static __attribute__((noinline)) int post_generally(struct qp *qp, const struct ibv_send_wr *wr)
{
    struct request request;
    int error = work_check(&request, qp, wr, 0);
    if (!error)
        error = submit(&request);
    if (qp_state(qp) >= IBV_QPS_SQE)
        send_flush(qp);
    return error;
}

static inline bool post_fast(struct qp *qp, const struct ibv_send_wr *wr)
{
    uint32_t sequence = qp->posted + 1, length;
    if (UNLIKELY(qp->backlog || sequence - ACQUIRE(qp->released) > qp->cap.max_send_wr ||
                 !fast_path_send(qp, wr, &length)))
        return false;
    qp->posted = sequence;
    if (is_signalled(qp, wr))
        signal_completion(qp, sequence,
                          (struct ibv_wc){.wr_id = wr->wr_id,
                                          .opcode = wr->opcode == IBV_WR_RDMA_WRITE
                                                        ? IBV_WC_RDMA_WRITE
                                                        : IBV_WC_SEND,
                                          .byte_len = length});
    return true;
}

static inline int post_locked(struct qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
    for (; wr; wr = wr->next) {
        int error = post_fast(qp, wr) ? 0 : post_generally(qp, wr);
        if (UNLIKELY(error)) {
            *bad = wr;
            return error;
        }
    }
    return 0;
}

static inline int check_call(struct qp *qp)
{
    if (UNLIKELY(object_is_inherited(&qp->object)))
        return refuse_inherited("ibv_post_send");
    return model_call_fails(MODEL_CALL_ibv_post_send);
}

__attribute__((flatten)) int send_post(struct ibv_qp *ibv, struct ibv_send_wr *wr,
                                       struct ibv_send_wr **bad)
{
    struct qp *qp = (struct qp *)ibv;
    int error = check_call(qp);
    if (UNLIKELY(error)) {
        *bad = wr;
        return error;
    }
    qp_lock(qp);
    error = post_locked(qp, wr, bad);
    qp_unlock(qp);
    return error;
}

int send_post_all(struct qp *qp, struct ibv_send_wr *wr)
{
    int error = check_call(qp);
    if (error)
        return error;
    qp_lock(qp);
    struct request request;
    uint32_t earlier = 0;
    for (struct ibv_send_wr *each = wr; each && !error; each = each->next)
        error = work_check(&request, qp, each, earlier++);
    if (!error)
        error = post_locked(qp, wr, &wr);
    qp_unlock(qp);
    return error;
}
