/*
 * The strict schedule. A request executes only once the program has polled a few times, and
 * completes a few polls later; if the program does not poll, a timer does it. It also adds four
 * delays that the specification allows:
 *
 * - a send or write waits until the completion of the request before it has been polled;
 * - the requests of one QP wait for those that are posted later on another;
 * - a read or atomic waits for later requests without a fence, and a read then reads again;
 * - the ends of a write arrive before its middle.
 *
 * Each pause must be long enough for a peer to notice, and short enough for a busy program to make
 * progress. So the Nth of a kind lasts 1/N of the first, and later only a few are made.
 */
#include "strict/strict.h"

#include "engine/schedule.h"
#include "engine/transmit.h"
#include "model/mistakes.h"
#include "strict/early_use.h"
#include "strict/hazards.h"
#include "strict/receives.h"

#include <stdlib.h>

enum {
    PLANS_COMPARED = 128, /* a new request is compared with this many of the latest */
    MOST_POLLS = 3,
    MOST_YIELDS = 4, /* how often a request waits for other QPs, so that none starves */
    FIRST_PAUSE_US = 30000,
    SHORTEST_PAUSE_US = 30,
    ONE_LATE_PAUSE_IN = 64,
    LATE_PAUSE_US = 100,
    FIRST_DELAY_US = 1000, /* so that another thread's polls do not start it at once */
    FIRST_TIMEOUT_US = 20000,
    LEAST_TIMEOUT_US = 50,
    UNPOLLED_ACK_MS = 100,
    UNPOLLED_RESPONSE_MS = 1000
};

static struct pacing {
    _Atomic uint64_t polls;
    uint64_t pauses[MISTAKE_COUNT];
    uint64_t timeouts, last_timeout_ns; /* waits that ended by time and not by polls */
} pacing;

/* How long to pause to expose a mistake of this kind; 0 for not at all. */
static uint64_t draw_pause_ns(struct qp *qp, enum model_mistake kind)
{
    uint64_t pause_us = FIRST_PAUSE_US / ++pacing.pauses[kind];
    if (pause_us >= SHORTEST_PAUSE_US)
        return pause_us * US;
    return model_random(&qp->random) % ONE_LATE_PAUSE_IN ? 0 : LATE_PAUSE_US * US;
}

static struct moment draw_moment(struct qp *qp, uint64_t now_ns)
{
    uint64_t timeout_us = max_u64(FIRST_TIMEOUT_US / (pacing.timeouts + 1), LEAST_TIMEOUT_US);
    return (struct moment){.poll = pacing.polls + 1 + model_random(&qp->random) % MOST_POLLS,
                           .latest_ns = now_ns + timeout_us * US};
}

static void postpone(struct moment *moment, struct moment until)
{
    moment->poll = max_u64(moment->poll, until.poll);
    moment->latest_ns = max_u64(moment->latest_ns, until.latest_ns);
    moment->earliest_ns = max_u64(moment->earliest_ns, until.earliest_ns);
}

static uint64_t due_ns(const struct moment *moment, uint64_t now_ns)
{
    if (moment->earliest_ns > now_ns || pacing.polls >= moment->poll)
        return moment->earliest_ns;
    if (moment->latest_ns <= now_ns && now_ns - pacing.last_timeout_ns > LEAST_TIMEOUT_US * US) {
        pacing.timeouts++;
        pacing.last_timeout_ns = now_ns;
    }
    return moment->latest_ns;
}

static struct plan *recent(struct node *node)
{
    struct plan *plan = node ? CONTAINER_OF(node, struct plan, node) : NULL;
    return plan && strict.requests - plan->serial <= PLANS_COMPARED ? plan : NULL;
}

static bool may_overtake_rd_atomic(const struct plan *plan, const struct plan *earlier)
{
    const struct operation *operation = wqe_operation(plan->wqe);
    return plan->qp == earlier->qp && wqe_operation(earlier->wqe)->is_rd_atomic &&
           !earlier->is_fenced && !operation->is_rd_atomic && !operation->is_local;
}

/* Have the requests that other QPs posted before @plan wait until it is due. */
static void go_before_others(const struct plan *plan, bool is_new)
{
    struct moment after = plan->execution;
    after.poll++;
    after.latest_ns += LEAST_TIMEOUT_US * US;
    after.earliest_ns += after.earliest_ns ? LEAST_TIMEOUT_US * US : 0;
    for (struct plan *earlier = recent(plan->node.next); earlier;
         earlier = recent(earlier->node.next)) {
        if (plan->qp == earlier->qp || earlier->has_started || earlier->yields > MOST_YIELDS)
            continue;
        earlier->yields += is_new;
        postpone(&earlier->execution, after);
    }
}

static void watch_buffers(const struct request *request, struct plan *plan)
{
    const struct ibv_send_wr *wr = request->wr;
    if (qp_shared_rq(request->qp))
        early_use_reset(qp_shared_rq(request->qp));
    for (int i = 0; request->length && i < wr->num_sge; i++) {
        if (!request->operation->is_rd_atomic)
            early_use_skip_shared(range_of(&wr->sg_list[i]));
        else if (i == 0)
            early_use_watch(plan, 0, plan->label, range_of(&wr->sg_list[i]), false);
    }
}

static void *make_plan(struct request *request, struct wqe *wqe)
{
    struct qp *qp = request->qp;
    struct plan *plan = calloc(1, sizeof(*plan));
    bool has_response = request->operation->is_rd_atomic && request->length <= MAX_MESSAGE_BYTES;
    if (!plan || (has_response && !(plan->response = malloc(request->length + 1)))) {
        free(plan);
        return NULL;
    }
    plan->qp = qp;
    plan->wqe = wqe;
    plan->label = (struct label){request->operation->name, qp->ibv.qp_num, wqe->wr.wr_id};
    plan->changes = model_changes();
    hazards_measure(request, plan);
    const struct wqe *before = qp->sq.oldest ? qp->sq.newest : NULL;
    plan->follows_completion = before && plan->has_checksum && plan->may_change &&
                               (qp->signals_all || (before->wr.send_flags & IBV_SEND_SIGNALED));

    lock_take(&strict.lock);
    uint64_t now_ns = monotonic_ns();
    plan->serial = ++strict.requests;
    plan->execution = draw_moment(qp, now_ns);
    if (plan->serial <= FIRST_DELAY_US / SHORTEST_PAUSE_US)
        plan->execution.earliest_ns = now_ns + FIRST_DELAY_US / plan->serial * US;
    for (struct plan *earlier = recent(strict.plans); earlier; earlier = recent(earlier->node.next))
        hazards_compare(earlier, plan, request->wr);
    list_add(&strict.plans, &plan->node);
    if (!request->operation->is_local)
        go_before_others(plan, true);
    watch_buffers(request, plan);
    lock_release(&strict.lock);
    return plan;
}

/* Returns whether it has placed the ends, and the middle must wait. */
static bool split_write(struct request *request, struct plan *plan)
{
    if (request->wr->opcode != IBV_WR_RDMA_WRITE || request->length <= WRITE_END_BYTES ||
        !qp_is_reliable(request->qp))
        return false;
    lock_take(&strict.lock);
    uint64_t pause_ns = draw_pause_ns(request->qp, MISTAKE_BYTE_ORDER);
    lock_release(&strict.lock);
    if (!pause_ns || !transmit_write_ends(request))
        return false;
    model_note_reordering(MISTAKE_BYTE_ORDER,
                          "ibv_post_send: the last bytes of " LABEL " arrived before the others",
                          LABEL_ARGS(plan->label));
    lock_take(&strict.lock);
    plan->has_ends_placed = true;
    plan->execution.earliest_ns = monotonic_ns() + pause_ns;
    go_before_others(plan, false);
    lock_release(&strict.lock);
    return true;
}

/* Expose a program that reuses this request's buffer after an earlier request's completion. */
static uint64_t await_earlier_completion(struct qp *qp, struct plan *plan, uint64_t now_ns)
{
    if (!plan->follows_completion || plan->has_started || qp->sq.rd_atomics ||
        !is_after(plan->wqe->sequence - 1, ACQUIRE(qp->released)))
        return 0;
    if (!plan->wait_until_ns)
        plan->wait_until_ns = now_ns + draw_pause_ns(qp, MISTAKE_SEND_BUFFER);
    return plan->wait_until_ns;
}

static uint64_t execution_due(struct request *request, struct wqe *wqe, uint64_t now_ns)
{
    struct plan *plan = wqe->plan;
    lock_take(&strict.lock);
    uint64_t due = due_ns(&plan->execution, now_ns);
    if (due <= now_ns)
        due = await_earlier_completion(request->qp, plan, now_ns);
    bool starts = due <= now_ns && !plan->has_started;
    plan->has_started |= starts;
    lock_release(&strict.lock);
    if (due > now_ns)
        return due;
    if (starts) {
        hazards_check_source(request, plan);
        if (split_write(request, plan))
            return now_ns + 1;
    }
    request->predates_fault = plan->changes == request->qp->path.changes;
    request->has_ends_placed = plan->has_ends_placed;
    request->response = plan->response;
    return 0;
}

static void pause_overtaken(struct qp *qp, const struct plan *plan, uint64_t now_ns)
{
    uint64_t pauses_ns[2] = {NO_DEADLINE, NO_DEADLINE};
    for (struct plan *earlier = recent(plan->node.next); earlier;
         earlier = recent(earlier->node.next)) {
        bool is_rd_atomic = may_overtake_rd_atomic(plan, earlier);
        if (is_rd_atomic
                ? earlier->is_overtaken
                : earlier->qp == qp || earlier->has_executed || earlier->overtakings == MOST_YIELDS)
            continue;
        enum model_mistake kind = is_rd_atomic ? MISTAKE_FENCE : MISTAKE_QP_ORDER;
        if (pauses_ns[is_rd_atomic] == NO_DEADLINE) {
            pauses_ns[is_rd_atomic] = draw_pause_ns(qp, kind);
            model_note_reordering(kind, "ibv_post_send: " LABEL " overtook " LABEL,
                                  LABEL_ARGS(plan->label), LABEL_ARGS(earlier->label));
        }
        earlier->overtakings += !is_rd_atomic;
        earlier->is_overtaken |= is_rd_atomic;
        earlier->reads_again |= is_rd_atomic;
        postpone(is_rd_atomic ? &earlier->completion : &earlier->execution,
                 (struct moment){.earliest_ns = now_ns + pauses_ns[is_rd_atomic]});
    }
}

static void executed(struct request *request, struct wqe *wqe)
{
    struct plan *plan = wqe->plan;
    struct qp *qp = request->qp;
    if (request->operation->is_rd_atomic)
        hazards_check_depth(request, plan);
    if (request->operation->required_access == IBV_ACCESS_REMOTE_ATOMIC)
        hazards_check_card(request, plan);

    lock_take(&strict.lock);
    uint64_t now_ns = monotonic_ns();
    plan->has_executed = true;
    postpone(&plan->completion, draw_moment(qp, now_ns));
    if (!request->operation->is_local)
        pause_overtaken(qp, plan, now_ns);
    lock_release(&strict.lock);
}

static bool is_about_to_be_overtaken(const struct plan *plan)
{
    const struct qp *qp = plan->qp;
    const struct wqe *next = qp->sq.next;
    return !plan->is_overtaken && next && next->state == WQE_POSTED && next->plan &&
           !(next->wr.send_flags & IBV_SEND_FENCE) && !qp->sq.retries.next_try_ns &&
           may_overtake_rd_atomic(next->plan, plan);
}

static uint64_t completion_due(struct request *request, struct wqe *wqe, uint64_t now_ns)
{
    const struct qp *qp = request->qp;
    const struct plan *plan = wqe->plan;
    lock_take(&strict.lock);
    struct moment moment = plan->completion;
    /* Only a poll could observe the completion, so keep the ACK or response in flight. */
    if (!qp->sq.next && !(qp->send_cq->shared->armed & ARMED_MASK))
        moment.latest_ns +=
            (uint64_t)(plan->response ? UNPOLLED_RESPONSE_MS : UNPOLLED_ACK_MS) * MS;
    uint64_t due = is_about_to_be_overtaken(plan) ? NO_DEADLINE : due_ns(&moment, now_ns);
    lock_release(&strict.lock);
    return due;
}

static bool completes(struct request *request, struct wqe *wqe)
{
    struct plan *plan = wqe->plan;
    if (!request->operation->is_rd_atomic)
        return true;
    lock_take(&strict.lock);
    bool reads_again = plan->reads_again && request->wr->opcode == IBV_WR_RDMA_READ;
    /* Reads keep their order, so those that have executed since must read again too. */
    for (struct wqe *next = wqe->next; reads_again && next != request->qp->sq.next;
         next = next->next)
        ((struct plan *)next->plan)->reads_again = true;
    early_use_check(plan, 0, (struct range){.end = UINT64_MAX}, plan->label.qpn);
    lock_release(&strict.lock);

    request->response = plan->response;
    if (reads_again && transmit_read_again(request) == REJECTED)
        return false;
    request->status = IBV_WC_SUCCESS;
    return request_scatter(request, plan->response);
}

static void note_if_abandoned(const struct plan *plan)
{
    if (!plan->has_started)
        model_note_reordering(MISTAKE_ABANDONED,
                              "ibv_post_send: " LABEL " had not left when its QP stopped",
                              LABEL_ARGS(plan->label));
}

static void release(struct wqe *wqe)
{
    struct plan *plan = wqe->plan;
    lock_take(&strict.lock);
    list_remove(&plan->node);
    note_if_abandoned(plan);
    if (plan->response)
        early_use_abandon(plan);
    lock_release(&strict.lock);
    free(plan->response);
    free(plan);
}

static void polled(int count)
{
    (void)count;
    pacing.polls++;
}

/* Record the unfinished requests at exit: a program that finds wrong bytes often exits at once. */
__attribute__((destructor)) static void note_what_is_left(void)
{
    if (!lock_try(&strict.lock))
        return;
    LIST_EACH (struct plan, plan, strict.plans, node)
        note_if_abandoned(plan);
    early_use_abandon(NULL);
    lock_release(&strict.lock);
}

static void after_fork(void)
{
    strict = (struct strict){0};
    pacing = (struct pacing){0};
    early_use_after_fork();
}

void strict_start(void)
{
    static const struct schedule strict_schedule = {
        make_plan, execution_due, completion_due, executed, completes, release, polled, after_fork,
    };
    schedule = &strict_schedule;
    receive_observer = &strict_receive_observer;
}
