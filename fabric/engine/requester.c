#include "engine/requester.h"

#include "base/watchpoint.h"
#include "engine/completer.h"
#include "engine/fast_path.h"
#include "engine/qp_state.h"
#include "engine/retry.h"
#include "engine/schedule.h"
#include "engine/transmit.h"
#include "engine/wire_requester.h"
#include "memory/windows.h"
#include "model/explain.h"

#include <errno.h>
#include <stdlib.h>

static COLD enum verdict act_locally(struct request *request)
{
    const struct ibv_send_wr *wr = request->wr;
    const char *problem = wr->opcode == IBV_WR_BIND_MW
                              ? window_bind(&request->qp->scope, wr)
                              : window_invalidate(&request->qp->scope, wr->invalidate_rkey);
    return problem ? request_verdict(request, FAILED, IBV_WC_MW_BIND_ERR, "%s", problem) : DONE;
}

static inline enum verdict attempt(struct request *request)
{
    return UNLIKELY(request->operation->is_local) ? act_locally(request) : transmit(request);
}

static inline bool awaits_wire(const struct qp *qp)
{
    return UNLIKELY(qp->crosses_wire) && qp_is_reliable(qp);
}

static void note_execution(struct request *request, struct wqe *wqe)
{
    struct qp *qp = request->qp;
    struct send_queue *sq = &qp->sq;
    wqe->state = WQE_EXECUTED;
    sq->next = wqe->next;
    sq->rd_atomics += request->operation->is_rd_atomic;
    if (awaits_wire(qp)) {
        wire_requester_add(request, wqe);
        return;
    }
    sq->retries = (struct retries){0};
    if (qp_is_reliable(qp) && !request->operation->is_local) {
        wqe->responder_port = qp->path.to;
        wqe->response = request->response;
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
        completer_explain_failure(request);
        if (verdict == REJECTED) /* A NAK acknowledges all earlier requests. */
            request->qp->sq.acknowledged = wqe->sequence - 1;
        wqe->state = WQE_FAILED;
        wqe->status = request->status;
    }
}

/*
 * Returns 0 if it has made an attempt, or else when to call again, which is NO_DEADLINE if the
 * request waits for something other than time.
 */
static uint64_t execute_next(struct qp *qp, uint64_t now_ns)
{
    struct send_queue *sq = &qp->sq;
    struct wqe *wqe = sq->next;
    if (awaits_wire(qp) && !wire_requester_send(qp, now_ns))
        return NO_DEADLINE;
    if (!wqe || wqe->state == WQE_FAILED || qp_state(qp) != IBV_QPS_RTS || qp->awaits_peer)
        return NO_DEADLINE;
    if (sq->retries.next_try_ns > now_ns)
        return sq->retries.next_try_ns;
    if (wqe_awaits_rd_atomics(qp, wqe, sq->rd_atomics))
        return NO_DEADLINE;

    struct request request;
    request_init(&request, qp, &wqe->wr);
    uint64_t due_ns = wqe->plan ? schedule->execution_due(&request, wqe, now_ns) : 0;
    if (due_ns > now_ns)
        return due_ns;
    note_verdict(&request, wqe, retry_is_exhausted(&request) ? FAILED : attempt(&request));
    return 0;
}

/* Returns when the wire's timers are due. */
static uint64_t send_packets(struct qp *qp)
{
    wire_flush(qp);
    struct wire_requester *wire = &qp->wire->requester;
    if (wire->owes_drained_event && qp->sq.oldest == qp->sq.next) {
        wire->owes_drained_event = false;
        qp_raise(qp, IBV_EVENT_SQ_DRAINED);
    }
    return awaits_wire(qp) ? wire_requester_due(qp) : NO_DEADLINE;
}

/* Each ACK puts the wire's deadline off. A timer that fires too soon is only set again. */
static void set_timer(struct qp *qp, uint64_t now_ns, uint64_t due_ns)
{
    if (qp->wire && qp->crosses_wire) {
        uint64_t *set_for_ns = &qp->wire->requester.timer_ns;
        if (now_ns < *set_for_ns && *set_for_ns <= due_ns)
            return;
        *set_for_ns = due_ns;
    }
    timer_set_at(&qp->timer, due_ns);
}

void requester_resume(struct qp *qp)
{
    if (qp->record->marks & MARK_RECEIVED)
        qp->awaits_peer = false;
    watchpoints_pause();
    uint64_t now_ns = 0, wake_ns;
    do {
        now_ns = now_ns && qp->crosses_wire ? now_ns : monotonic_ns();
        while (!(wake_ns = execute_next(qp, now_ns)))
            continue;
        bool failed = false;
        uint64_t completion_ns = completer_step(qp, now_ns, &failed);
        if (failed)
            qp_catch_up(qp);
        wake_ns = min_u64(wake_ns, completion_ns);
    } while (!wake_ns);
    watchpoints_resume();
    if (UNLIKELY(qp->wire))
        wake_ns = min_u64(wake_ns, send_packets(qp));
    if (qp->reordered)
        wake_ns = min_u64(wake_ns, now_ns + REORDER_DELAY_MS * MS);
    if (wake_ns != NO_DEADLINE)
        set_timer(qp, now_ns, wake_ns);
}

/* A card would send these before the kernel destroyed the queue pair, and mckey relies on that. */
void requester_drain(struct qp *qp)
{
    for (unsigned turn = 0; !qp_is_reliable(qp) && qp_state(qp) == IBV_QPS_RTS && qp->sq.next &&
                            qp->sq.next->plan && qp->sq.next->state == WQE_POSTED;) {
        back_off(turn++);
        requester_resume(qp);
    }
}

void requester_on_timer(struct timer *timer)
{
    struct qp *qp = CONTAINER_OF(timer, struct qp, timer);
    qp_lock(qp);
    transmit_reordered(qp);
    requester_resume(qp);
    qp_unlock(qp);
}

static struct wqe *enqueue(struct request *request)
{
    struct qp *qp = request->qp;
    struct send_queue *sq = &qp->sq;
    struct wqe *wqe = wqe_copy(request, false);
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
    if (qp_state(qp) == IBV_QPS_RTS && !qp->crosses_wire)
        requester_resume(qp);
    return 0;
}

static inline int submit(struct request *request)
{
    struct qp *qp = request->qp;
    if (UNLIKELY(qp->sq.oldest || qp_state(qp) != IBV_QPS_RTS || schedule || awaits_wire(qp) ||
                 model_fault_is_active(1 << MODEL_ACK_LOSS)))
        return submit_to_queue(request, DONE);
    enum verdict verdict = attempt(request);
    if (UNLIKELY(verdict != DONE))
        return submit_to_queue(request, verdict);
    completer_complete(request, ++qp->posted);
    return 0;
}

static __attribute__((noinline)) int post_slow(struct qp *qp, const struct ibv_send_wr *wr)
{
    struct request request;
    int error = wqe_check(&request, qp, wr, 0);
    if (!error)
        error = submit(&request);
    if (UNLIKELY(qp->wire) && (error || !wr->next)) /* A list's packets leave together. */
        requester_resume(qp);
    if (qp_state(qp) >= IBV_QPS_SQE)
        completer_flush(qp);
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
        completer_signal(qp, sequence,
                         (struct ibv_wc){.wr_id = wr->wr_id,
                                         .opcode = operations_by_opcode[wr->opcode].completion,
                                         .byte_len = length});
    return true;
}

static inline int post_locked(struct qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
    for (; wr; wr = wr->next) {
        int error = post_fast(qp, wr) ? 0 : post_slow(qp, wr);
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

__attribute__((flatten)) int requester_post(struct ibv_qp *ibv, struct ibv_send_wr *wr,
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

int requester_post_all(struct qp *qp, struct ibv_send_wr *wr)
{
    int error = check_call(qp);
    if (error)
        return error;
    qp_lock(qp);
    struct request request;
    uint32_t earlier = 0;
    for (struct ibv_send_wr *each = wr; each && !error; each = each->next)
        error = wqe_check(&request, qp, each, earlier++);
    if (!error)
        error = post_locked(qp, wr, &wr);
    qp_unlock(qp);
    return error;
}

/* Returns how many queue pairs it looked at. */
static unsigned resume_all(void)
{
    unsigned count = 0;
    for (struct node *node = schedule_first_active(), *next; node; node = next, count++) {
        struct qp *qp = CONTAINER_OF(node, struct qp, sq.active);
        next = node->next;
        qp_lock(qp);
        requester_resume(qp);
        if (!qp->sq.oldest)
            schedule_remove(qp);
        qp_unlock(qp);
    }
    return count;
}

/*
 * If another thread has the lock, a later poll or a timer does the work. So it does when hundreds
 * of queue pairs wait, as on a dead path, since a card's poll is no slower for that.
 */
static void try_to_resume_all(void)
{
    enum {
        MANY_QPS = 256,
        PAUSE_SHARE = 4 /* times the length of the last pass */
    };
    static uint64_t pause_until_ns;
    if (!schedule_first_active() || !control_try_lock())
        return;
    uint64_t started = monotonic_ns();
    if (started >= pause_until_ns && resume_all() > MANY_QPS)
        pause_until_ns = started + (1 + PAUSE_SHARE) * (monotonic_ns() - started);
    control_unlock();
}

int requester_poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
    try_to_resume_all();
    int taken = cq_poll(cq, count, wc);
    schedule->polled(taken);
    return taken;
}

int requester_arm_cq(struct ibv_cq *cq, int solicited_only)
{
    int error = cq_arm(cq, solicited_only);
    if (schedule_first_active()) {
        control_lock();
        resume_all();
        control_unlock();
    }
    return error;
}
