#include "group/queue.h"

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
    struct vbi_op *event; /* NULL for a blocking call, whose thread frees this */
    bool has_begun, is_done;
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

static void finish(struct vbi_queue *queue, struct queued_call *call, int status)
{
    if (call->has_begun) {
        queue->run.group->trace.is_in_call = false;
        queue->awaited = NULL;
    }
    vbi_unlist(&call->node);
    queue->count--;
    queue->timed_count -= call->terms.timeout_ms > 0;
    worker_of(queue)->callbacks.open_calls--;
    call->status = status;
    call->is_done = true;
    if (call->event) {
        vbi_op_finish(call->event, status);
        free_call(call);
    }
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

/* False if @call has to wait. */
static bool advance(struct vbi_queue *queue, struct queued_call *call)
{
    vb_group *group = queue->run.group;
    if (!call->has_begun)
        begin(queue, call);
    const struct vbi_transfer *before = queue->awaited;
    queue->awaited = vbi_schedule_advance(&call->coll);
    if (queue->awaited)
        watch_partners(queue, queue->awaited != before);
    bool has_failed = vbi_group_has_failed(group);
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
    queue->direct = (struct vbi_coll){group, group->rank, group->size, &queue->run, NULL, NULL};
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

int vbi_queue_record(struct vbi_queue *queue, const struct vbi_run_terms *terms, const vb_op *op,
                     struct vbi_coll **coll)
{
    bool is_async = op->flags & VB_ASYNC;
    VBI_TRY(is_async ? check_room(queue) : 0);
    struct queued_call *call = malloc(sizeof *call);
    if (!call)
        return vbi_no_memory();
    *call = (struct queued_call){.coll = queue->direct, .terms = *terms};
    call->coll.schedule = &call->schedule;
    call->coll.scratch = NULL;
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

static void interrupt(struct vbi_queue *queue, struct queued_call *call, struct vbi_wait *wait)
{
    bool is_undone = !call->has_begun || vbi_run_interrupt(&queue->run);
    bool has_failed = vbi_group_has_failed(call->coll.group);
    wait->ignores_interrupts = true;
    wait->wake_at = is_undone || has_failed ? 0 : queue->run.give_up_at;
    if (!is_undone && !has_failed)
        return;
    if (is_undone) {
        finish(queue, call, VB_EINTR);
        choose_deadline(queue);
    }
    vbi_queue_wake(queue);
    vbi_worker_run(worker_of(queue));
}

static bool is_call_done(const struct vbi_wait *wait)
{
    return ((const struct queued_call *)wait->subject)->is_done;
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

static int await_outcome(struct vbi_queue *queue, struct queued_call *call)
{
    vb_group *group = queue->run.group;
    struct vbi_wait wait = {.name = vbi_call_name(call->terms.signature.kind),
                            .is_due = is_call_done,
                            .subject = call,
                            .takes_in = true};
    while (!call->is_done) {
        bool is_interrupted = wait_for_partner(queue, &wait) == VB_EINTR || wait.wake_at;
        if (is_interrupted && !call->is_done)
            interrupt(queue, call, &wait);
    }
    int rc = call->status;
    if (rc < 0)
        rc = wait.ignores_interrupts ? vbi_run_fail_interrupted(wait.name, rc == VB_EINTR)
                                     : vbi_trace_raise(group);
    free_call(call);
    return rc;
}

int vbi_queue_submit(struct vbi_coll *coll)
{
    struct queued_call *call = VBI_OWNER(coll, struct queued_call, coll);
    vb_group *group = coll->group;
    struct vbi_queue *queue = group->queue;
    struct vbi_worker *worker = worker_of(queue);
    bool is_async = call->event;
    int rc = call->schedule.lacks_memory ? vbi_no_memory() : 0;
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
    vbi_append(&queue->calls, &call->node);
    queue->count++;
    queue->timed_count += call->terms.timeout_ms > 0;
    worker->callbacks.open_calls++;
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
