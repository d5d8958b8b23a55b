#include "engine/requester.h"

#include "base/watchpoint.h"
#include "engine/retry.h"
#include "engine/schedule.h"
#include "engine/work.h"
#include "memory/region.h"
#include "model/explain.h"

#include <errno.h>
#include <stdlib.h>

enum {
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
        sq->fetches -= wqe_operation(wqe)->fetches;
    }
    return wqe;
}

static void release(struct wqe *wqe)
{
    if (wqe->plan)
        schedule->release(wqe);
    free(wqe);
}

void send_flush(struct qp *qp)
{
    unsigned flushed = 0;
    qp->awaits_peer = false;
    for (struct wqe *wqe; (wqe = take_oldest(&qp->sq)); flushed++) {
        struct request request;
        work_describe(&request, qp, &wqe->wr);
        request.status = IBV_WC_WR_FLUSH_ERR;
        if (wqe->plan)
            schedule->release(wqe);
        complete(&request, wqe->sequence);
        free(wqe);
    }
    if (flushed)
        model_explain("QP %#x is in %s, so %u send %s with IBV_WC_WR_FLUSH_ERR", qp->ibv.qp_num,
                      state_name(status_state(qp->record->status)), flushed,
                      flushed == 1 ? "request completes" : "requests complete");
}

void send_discard(struct qp *qp)
{
    for (struct wqe *wqe; (wqe = take_oldest(&qp->sq));)
        release(wqe);
    free(qp->held);
    qp->held = NULL;
    qp->awaits_peer = false;
    qp->released = qp->posted;
    timer_cancel(&qp->timer);
}

static COLD void explain_failure(const struct request *request)
{
    request_explain(request, "completes with %s", status_name(request->status));
}

/* The state changes first, so that whoever polls the completion finds it changed. */
static COLD void fail(struct request *request, uint32_t sequence)
{
    struct qp *qp = request->qp;
    qp->sq.acknowledged = sequence - 1; /* No later request succeeds. */
    if (qp_is_reliable(qp))
        record_fail(qp->record, qp->status, 0);
    else
        record_move(qp->record, qp->status, IBV_QPS_SQE);
    complete(request, sequence);
    send_flush(qp);
    qp_catch_up(qp);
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

static void note_execution(struct request *request, struct wqe *wqe)
{
    struct qp *qp = request->qp;
    struct send_queue *sq = &qp->sq;
    wqe->state = WQE_EXECUTED;
    sq->next = wqe->next;
    sq->retries = (struct retries){0};
    sq->fetches += request->operation->fetches;
    if (qp_is_reliable(qp) && !request->operation->is_local) {
        wqe->responder_port = qp->link.to;
        ack_send(qp, wqe);
    }
    if (wqe->plan)
        schedule->executed(request, wqe);
}

static void note_verdict(struct request *request, struct wqe *wqe, enum verdict verdict)
{
    if (verdict == DONE) {
        note_execution(request, wqe);
    } else if (!retry_arrange(request, verdict)) {
        explain_failure(request);
        if (verdict == REJECTED) /* A NAK acknowledges what came before. */
            request->qp->sq.acknowledged = wqe->sequence - 1;
        wqe->state = WQE_FAILED;
        wqe->status = request->status;
    }
}

/*
 * These two return 0 if they have taken a step, or else when to call again, which is
 * MODEL_NO_DEADLINE if only something else can help.
 */
static uint64_t execute_next(struct qp *qp, uint64_t now_ns)
{
    struct send_queue *sq = &qp->sq;
    struct wqe *wqe = sq->next;
    if (!wqe || wqe->state == WQE_FAILED || qp_state(qp) != IBV_QPS_RTS || qp->awaits_peer)
        return MODEL_NO_DEADLINE;
    if (sq->retries.next_try_ns > now_ns)
        return sq->retries.next_try_ns;
    if (send_awaits_fetches(qp, wqe, sq->fetches))
        return MODEL_NO_DEADLINE;

    struct request request;
    work_describe(&request, qp, &wqe->wr);
    uint64_t due_ns = wqe->plan ? schedule->execution_due(&request, wqe, now_ns) : 0;
    if (due_ns > now_ns)
        return due_ns;
    note_verdict(&request, wqe, retry_is_exhausted(&request) ? FAILED : attempt(&request));
    return 0;
}

static void complete_request(struct request *request, struct wqe *wqe)
{
    uint32_t sequence = wqe->sequence;
    take_oldest(&request->qp->sq);
    if (wqe->plan)
        schedule->release(wqe);
    if (request->status == IBV_WC_SUCCESS)
        complete(request, sequence);
    else
        fail(request, sequence);
    free(wqe);
}

static void complete_acknowledged(struct request *request, struct wqe *wqe)
{
    request->status = IBV_WC_SUCCESS;
    if (wqe->plan && !schedule->completes(request, wqe))
        explain_failure(request);
    complete_request(request, wqe);
}

static uint64_t complete_oldest(struct qp *qp, uint64_t now_ns)
{
    struct wqe *wqe = qp->sq.oldest;
    if (!wqe || wqe->state == WQE_POSTED)
        return MODEL_NO_DEADLINE;
    struct request request;
    work_describe(&request, qp, &wqe->wr);
    if (wqe->state == WQE_FAILED) {
        request.status = wqe->status;
        complete_request(&request, wqe);
        return 0;
    }
    uint64_t due_ns = wqe->plan ? schedule->completion_due(&request, wqe, now_ns) : 0;
    if (due_ns > now_ns || (due_ns = ack_await(&request, wqe, now_ns)))
        return due_ns;
    if (request.status == IBV_WC_SUCCESS) {
        complete_acknowledged(&request, wqe);
    } else {
        explain_failure(&request);
        complete_request(&request, wqe);
    }
    return 0;
}

void send_complete_executed(struct qp *qp)
{
    struct wqe *wqe;
    watchpoints_pause();
    while ((wqe = qp->sq.oldest) && wqe->state == WQE_EXECUTED && ack_is_back(qp, wqe)) {
        struct request request;
        work_describe(&request, qp, &wqe->wr);
        complete_acknowledged(&request, wqe);
    }
    if (wqe && wqe->state == WQE_FAILED)
        complete_oldest(qp, 0);
    watchpoints_resume();
}

void send_resume(struct qp *qp)
{
    if (qp->record->marks & MARK_HEARD)
        qp->awaits_peer = false;
    watchpoints_pause();
    uint64_t now_ns, wake_ns;
    do {
        now_ns = model_now_ns();
        while (!(wake_ns = execute_next(qp, now_ns)))
            continue;
        uint64_t completion_ns = complete_oldest(qp, now_ns);
        wake_ns = smaller(wake_ns, completion_ns);
    } while (!wake_ns);
    watchpoints_resume();
    if (qp->held)
        wake_ns = smaller(wake_ns, now_ns + HOLD_MS * MS);
    if (wake_ns != MODEL_NO_DEADLINE)
        timer_set(&qp->timer, wake_ns - smaller(wake_ns, model_now_ns()));
}

/* A card sends long before the kernel has destroyed the queue pair, and mckey counts on that. */
void send_drain(struct qp *qp)
{
    for (unsigned turn = 0; !qp_is_reliable(qp) && qp_state(qp) == IBV_QPS_RTS && qp->sq.next &&
                            qp->sq.next->plan && qp->sq.next->state == WQE_POSTED;) {
        back_off(turn++);
        send_resume(qp);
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
    struct wqe *held = qp->held;
    if (!held)
        return;
    qp->held = NULL;
    struct request request;
    work_describe(&request, qp, &held->wr);
    transmit_late(&request);
    free(held);
}

static struct wqe *enqueue(struct request *request)
{
    struct qp *qp = request->qp;
    struct send_queue *sq = &qp->sq;
    struct wqe *wqe = work_copy(request, false);
    if (!wqe)
        return NULL;
    wqe->sequence = qp->posted + 1;
    if (schedule && qp_state(qp) < IBV_QPS_SQE && !schedule_add(request, wqe)) {
        free(wqe);
        return NULL;
    }
    if (!sq->oldest)
        sq->acknowledged = qp->posted;
    qp->posted++;
    *(sq->oldest ? &sq->newest->next : &sq->oldest) = wqe;
    sq->newest = wqe;
    sq->next = sq->next ? sq->next : wqe;
    return wqe;
}

/* @verdict is that of a first attempt, or DONE if there has been none. */
static __attribute__((noinline)) int submit_to_queue(struct request *request, enum verdict verdict)
{
    struct qp *qp = request->qp;
    enum ibv_wc_status status = request->status;
    watchpoints_pause();
    struct wqe *wqe = enqueue(request);
    watchpoints_resume();
    if (!wqe)
        return model_refuse(ENOMEM, "ibv_post_send: QP %#x: out of memory", qp->ibv.qp_num);
    request->status = status;
    if (verdict != DONE)
        note_verdict(request, wqe, verdict);
    if (qp_state(qp) == IBV_QPS_RTS)
        send_resume(qp);
    return 0;
}

static inline int submit(struct request *request)
{
    struct qp *qp = request->qp;
    if (UNLIKELY(qp->sq.oldest || qp_state(qp) != IBV_QPS_RTS || schedule ||
                 model_fault_is_active(1 << MODEL_ACK_LOSS)))
        return submit_to_queue(request, DONE);
    enum verdict verdict = attempt(request);
    if (UNLIKELY(verdict != DONE))
        return submit_to_queue(request, verdict);
    complete(request, ++qp->posted);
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
    if (UNLIKELY(qp->sq.oldest || sequence - ACQUIRE(qp->released) > qp->cap.max_send_wr ||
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
