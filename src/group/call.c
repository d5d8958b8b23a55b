#include "group/call.h"

#include "base/copy.h"
#include "base/settings.h"
#include "group/failure_trace.h"
#include "group/queue.h"
#include "protocol/wait.h"

#include <verbena/transfer.h>

enum {
    FIRST_POLLS = 4,
    WAITS_PER_LOOK = 8 /* at the clock, in a call whose waits are all short */
};

struct awaited {
    struct vbi_run *run;
    const struct vbi_transfer *transfer;
    unsigned few_enough; /* unless 0, the wait also ends once only so many receives are open */
};

static inline bool has_come(const struct awaited *awaited)
{
    return vbi_run_has_outcome(awaited->run, awaited->transfer) ||
           (awaited->few_enough && vbi_run_count_receiving(awaited->run) <= awaited->few_enough);
}

static bool has_news(const struct vbi_wait *wait)
{
    const struct awaited *awaited = wait->subject;
    const vb_group *group = awaited->run->group;
    return group->trace.has_news || vbi_group_has_failed(group) || has_come(awaited);
}

/* One round of a wait that has receives held back, and so cannot give up the lock. */
static int poll_held_back(struct vbi_run *run, struct vbi_wait *wait)
{
    unsigned before = run->held_back;
    bool found = vbi_run_poll(run);
    if (run->held_back != before)
        return 0;
    wait->keeps_lock = true;
    int rc = vbi_wait_after_poll(&run->group->ctx->worker, wait, found);
    wait->keeps_lock = false;
    if (rc < 0)
        vbi_run_post_receives(run);
    return rc == VB_EAGAIN ? 0 : rc;
}

static void await_outcome(struct vbi_coll *coll, const struct vbi_transfer *transfer,
                          unsigned few_enough)
{
    struct vbi_run *run = coll->run;
    struct vbi_conn *conn = transfer->first.conn;
    struct vbi_queue *queue = coll->group->queue;
    const struct vbi_trace *trace = &coll->group->trace;
    /* A call that is slow, but never idle for long, has a deadline too. */
    if (run->timeout_ms && vbi_now() >= run->deadline)
        vbi_run_review(run, false);
    if (!transfer->is_receive)
        vbi_run_post_receives(run);
    struct awaited awaited = {run, transfer, few_enough};
    struct vbi_wait wait = {.name = vbi_call_name(trace->call.kind),
                            .is_due = has_news,
                            .subject = &awaited,
                            .timeout_ns = vbi_run_review_gap_ns(run),
                            .call = {conn, VBI_IN_COLLECTIVE, run->timeout_ms},
                            .takes_in = true,
                            .ask_at = queue->direct_ask_at};
    if (conn->worker->stop_check.should_stop && ++queue->direct_waits % WAITS_PER_LOOK == 0)
        wait.polls = VBI_POLLS_PER_LOOK - 1;
    while (!vbi_group_has_failed(coll->group) && !has_come(&awaited)) {
        int rc = run->held_back ? poll_held_back(run, &wait) : vbi_wait(conn->worker, &wait);
        queue->direct_ask_at = wait.ask_at;
        if (VBI_LIKELY(rc == 0 && !trace->has_news))
            continue;
        if (rc == VB_EINTR) {
            vbi_queue_record_rest(queue);
            return;
        }
        if (wait.has_deadlocked)
            vbi_trace_blame(coll->group, VBI_FAULT_DEADLOCK, coll->rank);
        vbi_run_review(run, rc < 0);
        int64_t waited_ns = wait.started ? vbi_now() - wait.started : 0;
        if (rc < 0)
            wait.timeout_ns = waited_ns + vbi_run_review_gap_ns(run);
        else if (trace->overdue_ms)
            wait.timeout_ns = VBI_MIN(wait.timeout_ns, waited_ns + vbi_run_review_gap_ns(run));
    }
}

/* A partner that keeps pace answers sooner than a wait could be set up. */
static inline bool arrives_soon(struct vbi_run *run)
{
    unsigned before = run->held_back, polls = FIRST_POLLS;
    while (polls-- && run->held_back == before)
        vbi_run_poll(run);
    return run->held_back != before;
}

/* False if the call has failed. One that is being recorded, or is from now on, does not wait. */
static inline bool await(struct vbi_coll *coll, struct vbi_transfers *transfers, unsigned open)
{
    while (!coll->schedule) {
        const struct vbi_transfer *oldest =
            transfers->started != transfers->retired && !vbi_group_has_failed(coll->group)
                ? vbi_run_retire(coll->run, transfers, open)
                : NULL;
        if (!oldest)
            return !vbi_group_has_failed(coll->group);
        if (!oldest->is_receive || !coll->run->held_back || !arrives_soon(coll->run))
            await_outcome(coll, oldest, 0);
    }
    return true;
}

#define RECORD(coll, ...) vbi_schedule_add((coll)->schedule, &(struct vbi_step){__VA_ARGS__})

bool vbi_coll_await_receives(struct vbi_coll *coll, unsigned open)
{
    return await(coll, &coll->run->receives, open) &&
           (!coll->schedule || RECORD(coll, .kind = VBI_STEP_AWAIT_RECEIVES, .len = open));
}

bool vbi_coll_await_sends(struct vbi_coll *coll, unsigned open)
{
    return await(coll, &coll->run->sends, open) &&
           (!coll->schedule || RECORD(coll, .kind = VBI_STEP_AWAIT_SENDS, .len = open));
}

void vbi_coll_limit_receives(struct vbi_coll *coll, unsigned most)
{
    while (!coll->schedule) {
        const struct vbi_transfer *oldest =
            vbi_group_has_failed(coll->group) ? NULL : vbi_run_limit_receives(coll->run, most);
        if (!oldest)
            return;
        await_outcome(coll, oldest, most);
    }
    RECORD(coll, .kind = VBI_STEP_LIMIT_RECEIVES, .len = most);
}

bool vbi_coll_await_all(struct vbi_coll *coll)
{
    return vbi_coll_await_receives(coll, 0) && vbi_coll_await_sends(coll, 0);
}

void vbi_coll_send(struct vbi_coll *coll, int rank, const void *buf, size_t len)
{
    if (!await(coll, &coll->run->sends, VBI_TRANSFERS_MAX - 1))
        return;
    if (coll->schedule)
        RECORD(coll, .kind = VBI_STEP_SEND, .rank = rank, .from = buf, .len = len);
    else
        vbi_run_send(coll->run, rank, buf, len);
}

void vbi_coll_recv(struct vbi_coll *coll, int rank, void *buf, size_t len)
{
    if (!await(coll, &coll->run->receives, VBI_TRANSFERS_MAX - 1))
        return;
    if (coll->schedule)
        RECORD(coll, .kind = VBI_STEP_RECV, .rank = rank, .to = buf, .len = len);
    else
        vbi_run_recv(coll->run, rank, buf, len);
}

void vbi_coll_recv_operand(struct vbi_coll *coll, int rank, void *buf, size_t len,
                           vbi_combine_fn *combine, void *out, const void *other)
{
    if (!await(coll, &coll->run->receives, VBI_TRANSFERS_MAX - 1))
        return;
    if (coll->schedule)
        RECORD(coll, .kind = VBI_STEP_RECV_OPERAND, .rank = rank, .from = buf, .len = len,
               .combine = combine, .to = out, .other = other);
    else
        vbi_run_recv_operand(coll->run, rank, buf, len, combine, out, other);
}

/* Partners and other threads go on between the slices. */
static void copy_in_slices(const vb_group *group, uint8_t *to, const uint8_t *from, size_t len)
{
    vbi_run_post_receives(&group->queue->run);
    struct vbi_worker *worker = &group->ctx->worker;
    struct vbi_wait wait = {.name = vbi_call_name(group->trace.call.kind),
                            .started = vbi_now(),
                            .ignores_interrupts = true};
    for (size_t at = 0; at < len && !vbi_group_has_failed(group); at += VBI_COPY_SLICE) {
        memcpy(to + at, from + at, VBI_MIN(len - at, VBI_COPY_SLICE));
        vbi_progress_fully(worker);
        vbi_waiter_give_way(worker, &wait);
    }
}

void vbi_coll_copy(struct vbi_coll *coll, void *to, const void *from, size_t len)
{
    if (!to || !from || to == from)
        return;
    if (coll->schedule)
        RECORD(coll, .kind = VBI_STEP_COPY, .to = to, .from = from, .len = len);
    else if (VBI_UNLIKELY(len > VBI_COPY_SLICE))
        copy_in_slices(coll->group, to, from, len);
    else if (!vbi_group_has_failed(coll->group))
        vbi_copy(to, from, len);
}

void vbi_coll_combine(struct vbi_coll *coll, vbi_combine_fn *combine, void *out, const void *a,
                      const void *b, size_t count)
{
    if (coll->schedule)
        RECORD(coll, .kind = VBI_STEP_COMBINE, .combine = combine, .to = out, .from = a, .other = b,
               .len = count);
    else if (!vbi_group_has_failed(coll->group))
        combine(out, a, b, count);
}

void vbi_coll_then(struct vbi_coll *coll, vbi_stage_fn *stage, void *buf, size_t len, int root)
{
    if (coll->schedule)
        RECORD(coll, .kind = VBI_STEP_STAGE, .stage = stage, .to = buf, .len = len, .rank = root);
    else if (!vbi_group_has_failed(coll->group))
        stage(coll, buf, len, root);
}

void vbi_coll_give_up(struct vbi_coll *coll)
{
    vbi_trace_blame(coll->group, VBI_FAULT_GAVE_UP, coll->rank);
}

uint8_t *vbi_coll_scratch(struct vbi_coll *coll, size_t len)
{
    if (!coll->schedule && vbi_group_has_failed(coll->group))
        return NULL;
    struct vbi_scratch *scratch = malloc(sizeof *scratch + len);
    if (scratch) {
        scratch->next = coll->scratch;
        coll->scratch = scratch;
        return (uint8_t *)scratch->bytes;
    }
    (void)vbi_no_memory();
    if (coll->schedule)
        coll->schedule->lacks_memory = true;
    else
        vbi_coll_give_up(coll);
    return NULL;
}

static int read_op(const vb_group *group, const vb_op *given, vb_op *op,
                   struct vbi_run_terms *terms)
{
    uint32_t known_flags = terms->signature.kind == VBI_CALL_SPLIT ? 0 : VB_ASYNC | VB_QUIET;
    VBI_TRY(VBI_READ_OPTIONS(op, given, known_flags, vb_op));
    if (op->flags == VB_QUIET)
        return vbi_fail(VB_EINVAL, "options", "%s takes VB_QUIET only with VB_ASYNC",
                        vbi_call_name(terms->signature.kind));
    if (op->mem && op->mem->region.domain != group->ctx->worker.domain)
        return vbi_fail(VB_EINVAL, "argument", "the vb_mem belongs to another context");
    terms->mem = op->mem;
    terms->timeout_ms = op->timeout_ms;
    if (op->timeout_ms)
        terms->deadline = vbi_now() + op->timeout_ms * VBI_MS;
    return 0;
}

int vbi_coll_begin(vb_group *group, struct vbi_signature signature, const vb_op *given,
                   struct vbi_coll **coll)
{
    struct vbi_run_terms terms = {.signature = signature, .deadline = VBI_NEVER};
    vb_op op = {0};
    if (VBI_UNLIKELY(group->is_closing))
        return vbi_negative(vbi_group_fail_closed(vbi_call_name(signature.kind)));
    VBI_TRY(given ? read_op(group, given, &op, &terms) : 0);
    if (VBI_UNLIKELY(atomic_load_explicit(&group->ctx->worker.is_signalled, memory_order_relaxed)))
        vbi_progress(&group->ctx->worker);
    /* A verdict that this rank has yet to pass on takes one more call, which fails. */
    if (VBI_UNLIKELY(group->trace.has_spread))
        return vbi_negative(vbi_trace_raise(group));
    if (VBI_UNLIKELY(vbi_interrupt_is_in_force(&group->ctx->worker.interrupt)) &&
        !(op.flags & VB_ASYNC))
        return vbi_negative(vbi_queue_fail_interrupted(group, signature.kind));
    VBI_TRY(group->queue ? 0 : vbi_queue_open(group));
    struct vbi_queue *queue = group->queue;
    if (op.flags & VB_ASYNC || !vbi_queue_is_idle(queue))
        return vbi_queue_record(queue, &terms, &op, coll);
    queue->has_direct_call = true;
    queue->direct_thread = vbi_self;
    queue->direct_ask_at = queue->direct_waits = 0;
    queue->direct_terms = terms;
    queue->direct.digest = 0;
    vbi_run_begin(&queue->run, &terms, NULL);
    *coll = &queue->direct;
    return 0;
}

static VBI_COLD int abandon(struct vbi_coll *coll)
{
    vb_group *group = coll->group;
    struct vbi_worker *worker = &group->ctx->worker;
    struct vbi_wait wait = {.name = vbi_call_name(group->queue->direct_terms.signature.kind),
                            .timeout_ns = VBI_LINGER_NS,
                            .takes_in = true,
                            .ignores_interrupts = true};
    coll->run->receives.started -= coll->run->held_back;
    coll->run->held_back = 0;
    if (!group->trace.has_spread)
        vbi_trace_spread(group);
    while (vbi_run_lingers(coll->run) && vbi_wait(worker, &wait) == 0)
        ;
    vbi_run_recall(coll->run);
    vbi_worker_settle(worker);
    return vbi_trace_raise(group);
}

int vbi_coll_end(struct vbi_coll *coll)
{
    bool has_succeeded = vbi_coll_await_all(coll);
    vb_group *group = coll->group;
    if (coll->schedule)
        return coll == &group->queue->direct ? vbi_queue_submit_rest(group->queue)
                                             : vbi_queue_submit(coll);
    int rc = has_succeeded ? 0 : abandon(coll);
    group->trace.is_in_call = group->queue->has_direct_call = false;
    vbi_scratch_free(coll);
    vbi_queue_wake(group->queue);
    vbi_worker_run(&group->ctx->worker);
    return rc;
}
