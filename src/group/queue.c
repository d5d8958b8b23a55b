#include "group/queue.h"

#include "api/give_up.h"
#include "group/failure_trace.h"
#include "protocol/loans.h"
#include "protocol/outcome.h"
#include "protocol/wait.h"

/* How often to look at what no completion tells of: that the verdict has left. */
#define LOOK_AGAIN_NS (5 * VBI_MS)

struct queued_call {
    struct vbi_coll coll;
    struct vbi_node node;
    struct vbi_schedule schedule;
    struct vbi_run_terms terms;
    struct vbi_op
        *event; /* NULL for a blocking call, whose thread frees this unless it is paused */
    bool has_begun, is_resuming, is_done;
    int status;
};

static struct vbi_worker *worker_of(const struct vbi_queue *queue)
{
    return &queue->run.group->ctx->worker;
}

static unsigned depth_of(const struct vbi_queue *queue)
{
    return queue->reporter->conn.events.depth;
}

static void free_call(struct queued_call *call)
{
    vbi_scratch_free(&call->coll);
    vbi_schedule_free(&call->schedule);
    free(call);
}

/* The event comes behind those of the calls that have ended, so reading them has made the room. */
static void offer_room(struct vbi_queue *queue)
{
    if (!queue->writable || queue->count > depth_of(queue) / 2)
        return;
    vbi_op_finish(queue->writable, 0);
    queue->writable = NULL;
}

static void enlist(struct vbi_queue *queue, struct queued_call *call)
{
    if (call->has_begun)
        vbi_prepend(&queue->calls, &call->node);
    else
        vbi_append(&queue->calls, &call->node);
    queue->count++;
    queue->timed_count += call->terms.timeout_ms > 0;
    worker_of(queue)->callbacks.open_calls++;
}

static void delist(struct vbi_queue *queue, struct queued_call *call)
{
    struct vbi_trace *trace = &queue->run.group->trace;
    bool was_paused = call->has_begun && trace->is_paused;
    vbi_unlist(&call->node);
    queue->count--;
    queue->timed_count -= call->terms.timeout_ms > 0;
    worker_of(queue)->callbacks.open_calls -= !was_paused;
    trace->is_paused &= !was_paused;
}

static void finish(struct vbi_queue *queue, struct queued_call *call, int status)
{
    struct vbi_trace *trace = &queue->run.group->trace;
    bool has_thread = !call->event && !(call->has_begun && trace->is_paused);
    if (call->has_begun) {
        trace->is_in_call = queue->is_pausing = false;
        queue->awaited = NULL;
    }
    delist(queue, call);
    call->status = status;
    call->is_done = true;
    if (call->event)
        vbi_op_conclude(call->event, status);
    if (!has_thread)
        free_call(call);
    offer_room(queue);
}

/* A call cannot end before those ahead of it, so its deadline is theirs too. */
static void impose_deadline(struct vbi_run *run, const struct vbi_run_terms *terms)
{
    if (terms->deadline >= run->deadline)
        return;
    run->deadline = terms->deadline;
    run->timeout_ms = terms->timeout_ms;
}

static void choose_deadline(struct vbi_queue *queue)
{
    queue->run.deadline = VBI_NEVER;
    queue->run.timeout_ms = 0;
    if (queue->has_direct_call)
        impose_deadline(&queue->run, &queue->direct_terms);
    if (!queue->timed_count)
        return;
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a call leaves the list before it is freed
    VBI_EACH (call, &queue->calls, struct queued_call, node)
        impose_deadline(&queue->run, &call->terms);
}

static void begin(struct vbi_queue *queue, struct queued_call *call)
{
    call->has_begun = true;
    vbi_run_begin(&queue->run, &call->terms, &queue->callback);
    choose_deadline(queue);
}

static void watch_partners(struct vbi_queue *queue, bool has_moved)
{
    struct vbi_run *run = &queue->run;
    int64_t now = vbi_now();
    bool asks = !has_moved && now >= queue->review_at;
    if (asks || run->group->trace.has_news || now >= run->deadline)
        vbi_run_review(run, asks);
    int64_t next = now + vbi_run_review_gap_ns(run);
    queue->review_at = asks || has_moved ? next : VBI_MIN(queue->review_at, next);
    vbi_callback_schedule_at(worker_of(queue), &queue->callback, queue->review_at);
}

/* True once the buffers of the failed call are free. */
static bool abandon(struct vbi_queue *queue)
{
    vb_group *group = queue->run.group;
    int64_t now = vbi_now();
    if (!group->trace.has_spread) {
        vbi_trace_spread(group);
        queue->linger_until = now + VBI_LINGER_NS;
        vbi_worker_run(worker_of(queue));
    }
    if (now < queue->linger_until && vbi_run_lingers(&queue->run)) {
        vbi_callback_schedule_at(worker_of(queue), &queue->callback, now + LOOK_AGAIN_NS);
        return false;
    }
    vbi_run_recall(&queue->run);
    return true;
}

/* Only the calls behind a paused one have deadlines. */
static void watch_paused_call(struct vbi_queue *queue)
{
    vb_group *group = queue->run.group;
    if (vbi_now() >= queue->run.deadline)
        vbi_trace_blame(group, VBI_FAULT_INTERRUPTED, group->rank);
    else if (queue->run.deadline != VBI_NEVER)
        vbi_callback_schedule_at(worker_of(queue), &queue->callback, queue->run.deadline);
}

/* False if @call has to wait. */
static bool advance(struct vbi_queue *queue, struct queued_call *call)
{
    vb_group *group = queue->run.group;
    if (!call->has_begun)
        begin(queue, call);
    if (group->trace.is_paused)
        watch_paused_call(queue);
    if ((queue->is_pausing || group->trace.is_paused) && !vbi_group_has_failed(group))
        return false;
    if (call->is_resuming)
        vbi_run_resume(&queue->run, &call->terms);
    call->is_resuming = false;
    const struct vbi_transfer *before = queue->awaited;
    queue->awaited = vbi_schedule_advance(&call->coll);
    if (queue->awaited)
        watch_partners(queue, queue->awaited != before);
    bool has_failed = vbi_group_has_failed(group);
    if (!has_failed && !queue->awaited && vbi_schedule_has_steps(&call->schedule)) {
        vbi_callback_schedule_at(worker_of(queue), &queue->callback, vbi_now());
        return false;
    }
    if (has_failed ? !abandon(queue) : queue->awaited != NULL)
        return false;
    finish(queue, call, has_failed ? vbi_trace_raise(group) : 0);
    return true;
}

static void advance_all(struct vbi_callback *callback)
{
    struct vbi_queue *queue = VBI_OWNER(callback, struct vbi_queue, callback);
    VBI_EACH_SAFE (call, &queue->calls, struct queued_call, node) {
        if (queue->has_direct_call || !advance(queue, call))
            break;
    }
    if (!queue->count)
        vbi_callback_cancel(callback);
    vbi_worker_run(worker_of(queue));
}

int vbi_queue_open(vb_group *group)
{
    struct vbi_queue *queue = group->queue = malloc(sizeof *queue);
    if (!queue)
        return vbi_no_memory();
    memset(queue, 0, offsetof(struct vbi_queue, run));
    queue->direct = (struct vbi_coll){group, group->rank, group->size, .run = &queue->run};
    queue->callback.run = advance_all;
    queue->run.group = group;
    queue->run.pinned_scratch = (struct vbi_pinned_scratch){0};
    vbi_list_init(&queue->calls);
    return 0;
}

/* It is on none of the worker's lists of connections, so only its events are ever seen. */
static int make_reporter(struct vbi_queue *queue)
{
    const vb_group *group = queue->run.group;
    VBI_TRY(vbi_ep_create(group->ctx, sizeof(vb_ep), &queue->reporter));
    struct vbi_conn *conn = &queue->reporter->conn;
    vbi_unlist(&conn->node);
    conn->worker->unended_conns--;
    conn->state = VBI_ENDED;
    if (group->depth)
        conn->events.depth = group->depth;
    return 0;
}

/* Events that are unread count too, so that what a group holds is bounded. */
static int check_room(struct vbi_queue *queue)
{
    VBI_TRY(queue->reporter ? 0 : make_reporter(queue));
    const struct vbi_conn_events *events = &queue->reporter->conn.events;
    const struct vbi_op *last = VBI_LAST(&events->done, struct vbi_op, node);
    bool has_offered_room = last && last->event == VB_EV_WRITABLE;
    if (queue->count + events->done_count - has_offered_room < depth_of(queue))
        return 0;
    if (!queue->writable && !has_offered_room)
        VBI_TRY(vbi_ep_make_notice(queue->reporter, VB_EV_WRITABLE, VB_ASYNC, queue->run.group,
                                   &queue->writable));
    offer_room(queue);
    return vbi_again();
}

static bool is_call_done(const struct vbi_wait *wait)
{
    return ((const struct queued_call *)wait->subject)->is_done;
}

/* Whether this thread is in a blocking call of the group, which has asked the stop check. */
static bool is_in_own_call(const struct vbi_queue *queue)
{
    VBI_EACH (wait, &worker_of(queue)->waits.asking, struct vbi_wait, node) {
        if (wait->thread == vbi_self && wait->is_due == is_call_done &&
            ((const struct queued_call *)wait->subject)->coll.group == queue->run.group)
            return true;
    }
    return queue->has_direct_call && queue->direct_thread == vbi_self;
}

int vbi_queue_record(struct vbi_queue *queue, const struct vbi_run_terms *terms, const vb_op *op,
                     struct vbi_coll **coll)
{
    if (VBI_UNLIKELY(is_in_own_call(queue)))
        return vbi_fail(VB_EBUSY, "signal-handler",
                        "%s was called in the middle of this thread's other collective call on the "
                        "group, as from a signal handler; make it once that has returned",
                        vbi_call_name(terms->signature.kind));
    bool is_async = op->flags & VB_ASYNC;
    VBI_TRY(is_async ? check_room(queue) : 0);
    struct queued_call *call = malloc(sizeof *call);
    if (!call)
        return vbi_no_memory();
    *call = (struct queued_call){.coll = queue->direct, .terms = *terms};
    call->coll.schedule = &call->schedule;
    call->coll.scratch = NULL;
    call->coll.digest = 0;
    int rc = is_async ? vbi_ep_make_notice(queue->reporter, VB_EV_DONE, op->flags, op->user,
                                           &call->event)
                      : 0;
    if (rc < 0)
        free(call);
    else
        *coll = &call->coll;
    return rc;
}

/* Until the event is due, vb_mem_free() refuses the buffers, and a lent one stays lent. */
static int hold_buffers(struct vbi_worker *worker, const struct queued_call *call)
{
    struct vbi_op *event = call->event;
    event->span.iov = call->schedule.buffers;
    event->span.iov_count = call->schedule.buffer_count;
    VBI_TRY(vbi_loans_extend(&worker->loans, event));
    event->mem = call->terms.mem;
    if (event->mem)
        event->mem->users++;
    vbi_op_hold_buffer(worker, event);
    return 0;
}

/* One round, on behalf of the call that is under way. */
static int wait_for_partner(struct vbi_queue *queue, struct vbi_wait *wait)
{
    struct vbi_conn *conn = queue->awaited ? queue->awaited->first.conn : NULL;
    wait->call = (struct vbi_blocked_call){conn, conn ? VBI_IN_COLLECTIVE : VBI_IN_NO_CALL, true};
    if (conn)
        conn->refs++;
    int rc = vbi_wait(worker_of(queue), wait);
    if (conn)
        vbi_conn_drop(conn);
    return rc;
}

int vbi_queue_fail_interrupted(const vb_group *group, enum vbi_call_kind kind)
{
    const char *name = vbi_call_name(kind);
    const struct vbi_worker *worker = &group->ctx->worker;
    bool was_stopped =
        worker->stop_check.should_stop && !vbi_interrupt_is_in_force(&worker->interrupt);
    const char *when = was_stopped ? "" : " after vb_interrupt_clear()";
    char call[VBI_SIGNATURE_TEXT_MAX];
    if (vbi_group_has_failed(group))
        return vbi_fail(VB_EINTR, "interrupted",
                        "%s was interrupted, and the group's collectives have failed", name);
    if (group->trace.is_paused)
        return vbi_fail(
            VB_EINTR, "interrupted",
            "%s was interrupted; %s, is paused part way. To go on, leave its buffers as "
            "they are, and repeat it with the same arguments%s",
            name, vbi_signature_text(&group->trace.call, call), when);
    return vbi_fail(VB_EINTR, "interrupted",
                    "%s was interrupted before it had any effect, and may be made again%s", name,
                    when);
}

/* False if the group has failed instead. */
static bool pause_call(struct vbi_queue *queue, struct queued_call *call)
{
    vb_group *group = queue->run.group;
    struct vbi_worker *worker = worker_of(queue);
    struct vbi_wait wait = {.name = vbi_call_name(call->terms.signature.kind),
                            .timeout_ns = vbi_drain_ns(worker, vbi_run_open_bytes(&queue->run)),
                            .takes_in = true,
                            .ignores_interrupts = true};
    queue->is_pausing = true;
    for (int rc = 0; !vbi_group_has_failed(group) && !vbi_run_pause(&queue->run);) {
        if (rc < 0)
            vbi_trace_blame(group, VBI_FAULT_INTERRUPTED, group->rank);
        else
            rc = vbi_wait(worker, &wait);
    }
    if (vbi_group_has_failed(group))
        return false;
    queue->is_pausing = false;
    group->trace.is_paused = true;
    worker->callbacks.open_calls--; /* It lets no peer go on. */
    queue->timed_count -= call->terms.timeout_ms > 0;
    call->terms = (struct vbi_run_terms){.signature = call->terms.signature, .deadline = VBI_NEVER};
    return true;
}

static int interrupt(struct vbi_queue *queue, struct queued_call *call)
{
    struct vbi_worker *worker = worker_of(queue);
    enum vbi_call_kind kind = call->terms.signature.kind;
    bool is_paused = false;
    if (!call->has_begun || vbi_run_withdraw(&queue->run))
        finish(queue, call, VB_EINTR);
    else
        is_paused = pause_call(queue, call);
    choose_deadline(queue);
    vbi_queue_wake(queue);
    vbi_worker_run(worker);
    if (!is_paused) {
        struct vbi_wait wait = {.name = vbi_call_name(kind),
                                .is_due = is_call_done,
                                .subject = call,
                                .takes_in = true,
                                .ignores_interrupts = true};
        while (!call->is_done)
            vbi_wait(worker, &wait);
        free_call(call);
    }
    return vbi_queue_fail_interrupted(queue->run.group, kind);
}

static int await_outcome(struct vbi_queue *queue, struct queued_call *call)
{
    struct vbi_wait wait = {.name = vbi_call_name(call->terms.signature.kind),
                            .is_due = is_call_done,
                            .subject = call,
                            .takes_in = true};
    while (!call->is_done)
        if (wait_for_partner(queue, &wait) == VB_EINTR && !call->is_done)
            return interrupt(queue, call);
    int rc = call->status < 0 ? vbi_trace_raise(queue->run.group) : 0;
    free_call(call);
    return rc;
}

void vbi_queue_record_rest(struct vbi_queue *queue)
{
    struct queued_call *call = calloc(1, sizeof *call);
    if (call) {
        queue->direct.schedule = &call->schedule;
    } else {
        (void)vbi_no_memory();
        vbi_trace_blame(queue->run.group, VBI_FAULT_GAVE_UP, queue->direct.rank);
    }
}

int vbi_queue_submit_rest(struct vbi_queue *queue)
{
    struct queued_call *call = VBI_OWNER(queue->direct.schedule, struct queued_call, schedule);
    vb_group *group = queue->run.group;
    call->coll = queue->direct;
    call->terms = queue->direct_terms;
    call->has_begun = true;
    queue->direct.schedule = NULL;
    queue->direct.scratch = NULL;
    queue->has_direct_call = false;
    queue->run.callback = &queue->callback;
    enlist(queue, call);
    if (call->schedule.lacks_memory) {
        (void)vbi_no_memory();
        vbi_trace_blame(group, VBI_FAULT_GAVE_UP, group->rank);
    }
    group->refs++;
    int rc = interrupt(queue, call);
    vbi_group_drop(group);
    return rc;
}

static int check_repeats(const struct queued_call *paused, const struct queued_call *call)
{
    char text[VBI_SIGNATURE_TEXT_MAX];
    bool is_same_call = vbi_signatures_match(&paused->terms.signature, &call->terms.signature);
    if (is_same_call && paused->coll.digest == call->coll.digest)
        return 0;
    return vbi_fail(VB_EINVAL, "argument",
                    "%s %s: %s, was interrupted part way, and the other ranks rely on it; repeat "
                    "that call with the same arguments and buffers, or free the group",
                    vbi_call_name(call->terms.signature.kind),
                    is_same_call ? "was given other arguments than before" : "cannot be made yet",
                    vbi_signature_text(&call->coll.group->trace.call, text));
}

/* @call gets the steps that @paused has left, and its scratch memory. */
static void resume(struct vbi_queue *queue, struct queued_call *paused, struct queued_call *call)
{
    struct vbi_scratch *unused = call->coll.scratch;
    call->coll.scratch = paused->coll.scratch;
    paused->coll.scratch = unused;
    vbi_schedule_move_steps(&call->schedule, &paused->schedule);
    delist(queue, paused);
    free_call(paused);
    call->has_begun = true;
    call->is_resuming = true;
    enlist(queue, call);
    choose_deadline(queue);
}

int vbi_queue_submit(struct vbi_coll *coll)
{
    struct queued_call *call = VBI_OWNER(coll, struct queued_call, coll);
    vb_group *group = coll->group;
    struct vbi_queue *queue = group->queue;
    struct vbi_worker *worker = worker_of(queue);
    struct queued_call *paused = group->trace.is_paused && !vbi_group_has_failed(group)
                                     ? VBI_FIRST(&queue->calls, struct queued_call, node)
                                     : NULL;
    bool is_async = call->event;
    int rc = call->schedule.lacks_memory ? vbi_no_memory() : 0;
    if (rc == 0 && paused)
        rc = check_repeats(paused, call);
    if (rc == 0 && is_async)
        rc = hold_buffers(worker, call);
    if (rc < 0) {
        if (is_async)
            vbi_op_retire(call->event);
        free_call(call);
        return rc;
    }
    if (group->trace.is_in_call)
        impose_deadline(&queue->run, &call->terms);
    if (paused)
        resume(queue, paused, call);
    else
        enlist(queue, call);
    if (is_async)
        vbi_background_expect(worker);
    vbi_queue_wake(queue);
    vbi_worker_run(worker);
    vbi_worker_ring(worker);
    if (is_async)
        return 0;
    group->refs++;
    rc = await_outcome(queue, call);
    vbi_group_drop(group);
    return rc;
}

void vbi_queue_close(struct vbi_queue *queue)
{
    assert(vbi_queue_is_idle(queue));
    vbi_callback_cancel(&queue->callback);
    vbi_pinned_scratch_free(&queue->run.pinned_scratch);
    if (queue->reporter)
        vbi_conn_drop(&queue->reporter->conn);
}
