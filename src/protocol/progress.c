/*
 * A step returns 0 when its operation has moved on, VB_EAGAIN when it must wait, and any other
 * code when the connection cannot continue.
 */
#include "protocol/progress.h"

#include "protocol/atomic.h"
#include "protocol/callback.h"
#include "protocol/card_copy.h"
#include "protocol/close.h"
#include "protocol/completion.h"
#include "protocol/control.h"
#include "protocol/eager.h"
#include "protocol/flush.h"
#include "protocol/match.h"
#include "protocol/outcome.h"
#include "protocol/pieces.h"
#include "protocol/rails.h"
#include "protocol/recall.h"
#include "protocol/receive.h"
#include "protocol/recovery.h"
#include "protocol/rendezvous.h"
#include "protocol/resend.h"
#include "protocol/rma.h"
#include "protocol/short_frames.h"
#include "protocol/tagged.h"

enum {
    FULL_POLL_EVERY = 128
};

typedef int step_function(struct vbi_op *op);

struct vbi_iface_terms vbi_iface_terms(struct vbi_worker *worker)
{
    static const struct vbi_iface_events events = {vbi_on_received, vbi_on_completed, vbi_on_failed,
                                                   vbi_on_poll_failed, vbi_on_link_closed};
    return (struct vbi_iface_terms){
        &events,           worker,           sizeof(struct vbi_msg),
        worker->signal_fd, worker->epoll_fd, &worker->waits.has_sleeper};
}

static VBI_COLD int fail_without_card(const struct vbi_conn *conn, bool is_own)
{
    return vbi_fail(VB_ENOTSUP, "device-memory",
                    "%s device memory, which only a card can reach, and the connection to %s is by "
                    "shm or tcp. The call did nothing. Give both ends a card, and register the "
                    "memory before connecting or set VERBENA_TRANSPORTS=rdma",
                    is_own ? "the buffer is in" : "the key is for", conn->peer);
}

int vbi_conn_check(const struct vbi_conn *conn, const struct vbi_op *op)
{
    if (op->kind == VBI_OP_SEND && op->len > conn->terms.max_message &&
        op->stream == VBI_USER_STREAM)
        return vbi_fail(VB_ELIMIT, "message-size",
                        "%s takes messages of at most %" PRIu64 " bytes, not %" PRIu64, conn->peer,
                        conn->terms.max_message, op->len);
    /* A wrong key would make the peer's card kill the link. */
    bool has_key = op->kind >= VBI_OP_PUT && op->kind <= VBI_OP_COMPARE_SWAP;
    if (has_key &&
        (op->owner.domain != conn->terms.domain || op->remote.key_count != conn->terms.card_count))
        return vbi_fail(
            VB_EACCESS, "foreign-key",
            "the key was not made by %s; use it on the endpoint that leads to its owner",
            conn->peer);
    if (conn->terms.is_on_host && (op->is_on_device ? has_key || op->kind == VBI_OP_SEND
                                                    : has_key && op->remote.is_on_device))
        return fail_without_card(conn, op->is_on_device);
    return 0;
}

static int send_fragments(struct vbi_op *op)
{
    struct vbi_stream *stream = vbi_op_stream(op);
    op->end = op->len;
    op->region = op->is_on_device ? &op->mem->region : NULL;
    VBI_TRY(vbi_window_has_room(stream, op->len) ? vbi_fragments_send(op, VBI_FRAGMENT)
                                                 : VB_EAGAIN);
    stream->charged += op->len + VBI_FRAME_CHARGE;
    return 0;
}

static int send_step(struct vbi_op *op)
{
    struct vbi_stream *stream = vbi_op_stream(op);
    if (!op->issued && (op->access || op->len > vbi_eager_max(op->conn) || vbi_wants_zero_copy(op)))
        return vbi_rts_step(op);
    if (VBI_UNLIKELY(op->is_on_device)) { /* The card gathers its bytes into the frames. */
        VBI_TRY(send_fragments(op));
        op->has_succeeded = true;
        return vbi_op_await_works(op, VBI_OP_DONE);
    }
    int rc;
    bool has_tag = op->flags & VB_TAGGED;
    if (VBI_LIKELY(!has_tag && !op->issued && vbi_fits_one_frame(op->conn, op->len))) {
        rc = vbi_stream_send(stream, VBI_EAGER, (struct iovec){0}, &op->span, op->len);
    } else if (has_tag && !op->issued && vbi_fits_one_frame(op->conn, VBI_TAG_BYTES + op->len)) {
        rc = vbi_stream_send_tagged(stream, VBI_EAGER, op->tag, (struct iovec){0}, &op->span,
                                    op->len);
    } else {
        rc = send_fragments(op);
    }
    if (rc == 0)
        vbi_op_finish(op, 0);
    return rc;
}

static int pending_step(struct vbi_op *op)
{
    static step_function *const steps[] = {
        [VBI_OP_SEND] = send_step,
        [VBI_OP_PUT] = vbi_put_step,
        [VBI_OP_GET] = vbi_get_step,
        [VBI_OP_FETCH_ADD] = vbi_atomic_step,
        [VBI_OP_COMPARE_SWAP] = vbi_atomic_step,
        [VBI_OP_FLUSH] = vbi_flush_step,
    };
    /* Recovery may have put back one that was stopped. */
    if (VBI_UNLIKELY(op->stop_code) && !vbi_put_list_is_within_piece(op))
        return vbi_op_await_works(op, VBI_OP_DONE);
    int rc = op->issued || op->access ? 0 : vbi_conn_check(op->conn, op);
    if (rc < 0)
        return vbi_op_refuse(op, rc);
    return op->offsets ? vbi_pieces_step(op) : steps[op->kind](op);
}

/* A step that has to wait must not hold up the others. */
static inline int unless_waiting(int rc)
{
    return rc == VB_EAGAIN ? 0 : rc;
}

static inline int advance(struct vbi_list *ops, step_function *step)
{
    int rc = 0;
    while (rc == 0 && !vbi_list_empty(ops))
        rc = step(VBI_OWNER(ops->ends.next, struct vbi_op, node));
    return unless_waiting(rc);
}

/* These frames have buffers reserved for them, and need no place in the order. */
static int send_unnumbered(struct vbi_conn *conn)
{
    VBI_TRY(vbi_conn_owes(conn, VBI_HALTED) ? vbi_send_counts(conn, VBI_HALTED) : 0);
    if (vbi_conn_owes(conn, VBI_RESUME))
        VBI_TRY(conn->recovery.step == VBI_PAST_COUNTED ? vbi_send_counts(conn, VBI_RESUME)
                                                        : VB_EAGAIN);
    if (vbi_conn_owes(conn, VBI_CREDIT) && conn->close_state != VBI_SENT_CLOSE)
        VBI_TRY(unless_waiting(vbi_send_counts(conn, VBI_CREDIT)));
    return 0;
}

static int send_alert(struct vbi_conn *conn)
{
    if (vbi_conn_owes(conn, VBI_ALERT))
        VBI_TRY(vbi_send_control(conn, VBI_ALERT, conn->alert, VBI_ALERT_BYTES));
    conn->owed &= ~(1u << VBI_ALERT);
    return 0;
}

static int send_reports(struct vbi_conn *conn)
{
    if (conn->close_state == VBI_SENT_CLOSE)
        return 0;
    if (vbi_window_is_due(&conn->streams[0]) || vbi_window_is_due(&conn->streams[1]))
        VBI_TRY(vbi_send_counts(conn, VBI_WINDOW));
    return send_alert(conn);
}

static int post_what_can_be(struct vbi_conn *conn)
{
    VBI_TRY(conn->owed ? send_unnumbered(conn) : 0);
    if (conn->state != VBI_ESTABLISHED)
        return 0;
    VBI_TRY(VBI_UNLIKELY(conn->recovery.resend) ? vbi_resend_step(conn) : 0);
    /* What the peer waits for goes before our own new work. */
    struct vbi_list *ops = conn->ops;
    VBI_TRY(advance(&ops[VBI_OP_OWES_FIN], vbi_answer_step));
    /* A rank must hear why its message is declined, or it would blame this one for leaving. */
    VBI_TRY(vbi_list_empty(&ops[VBI_OP_OWES_DECLINE]) ? 0 : send_alert(conn));
    VBI_TRY(advance(&ops[VBI_OP_OWES_DECLINE], vbi_answer_step));
    VBI_TRY(advance(&ops[VBI_OP_OWES_CTS], vbi_cts_step));
    VBI_TRY(advance(&ops[VBI_OP_OWES_RECALL], vbi_recall_step));
    VBI_TRY(unless_waiting(send_reports(conn)));
    VBI_TRY(advance(&ops[VBI_OP_READING], vbi_read_step));
    VBI_TRY(advance(&conn->streams[VBI_PRIVATE_STREAM].pending, pending_step));
    VBI_TRY(advance(&conn->streams[VBI_USER_STREAM].pending, pending_step));
    VBI_TRY(advance(&ops[VBI_OP_SENDING_DATA], vbi_data_step));
    VBI_EACH_SAFE (op, &ops[VBI_OP_SENDING_SLICES], struct vbi_op, node)
        VBI_TRY(unless_waiting(vbi_slices_step(op)));
    VBI_TRY(advance(&ops[VBI_OP_INVALIDATING], vbi_invalidate_step));
    VBI_TRY(advance(&ops[VBI_OP_DECLINED], vbi_declined_step));
    return conn->close_state == VBI_OPEN ? 0 : vbi_close_step(conn);
}

static struct vbi_fast_path fast_path(const struct vbi_conn *conn)
{
    struct vbi_fast_path fast = {0};
    if (conn->state != VBI_ESTABLISHED || conn->close_state != VBI_OPEN || conn->sends_elsewhere ||
        conn->end.abort.code || conn->recovery.resend || vbi_conn_owes(conn, VBI_RESUME) ||
        conn->in_flight.puts_aside || vbi_conn_has_pending(conn))
        return fast;
    const struct vbi_lane *lane = vbi_first_lane(conn);
    uint32_t most = VBI_MIN(conn->rails[0]->credits[0].max_body, conn->terms.max_message);
    fast.link = lane->max_inline >= VBI_FRAME_HEAD ? lane->link : NULL;
    if (lane->link->transport->reserve)
        fast.direct_bytes = most + 1;
    else if (fast.link)
        fast.inline_bytes = VBI_MIN(most, lane->max_inline - VBI_FRAME_HEAD) + 1;
    if (fast.inline_bytes > VBI_SHORT_MAX && vbi_short_frames_prepare(conn->rails[0]))
        fast.short_lengths = VBI_SHORT_MAX - VBI_SHORT_MIN + 1;
    fast.is_clear = fast.link && vbi_conn_is_clear(conn);
    fast.in_head = lane->link->own.id << 8 | VBI_EAGER;
    return fast;
}

static void run_conn(struct vbi_conn *conn)
{
    conn->refs++;
    if (VBI_UNLIKELY(conn->intake.used))
        vbi_match(&conn->streams[VBI_USER_STREAM]); /* A message that was taken in may be whole. */
    if (VBI_UNLIKELY(conn->tags.is_used))
        vbi_tags_run(conn);
    if (VBI_UNLIKELY(!vbi_list_empty(&conn->ops[VBI_OP_AWAITS_RECEIVES])))
        vbi_flushes_finish(conn);
    int rc = VBI_UNLIKELY(conn->copies.deadline) ? vbi_card_copies_retry(conn) : 0;
    if (rc == 0 && conn->rail_count)
        rc = unless_waiting(post_what_can_be(conn));
    if (rc < 0)
        vbi_conn_end(conn, rc, NULL);
    conn->fast = fast_path(conn);
    if (VBI_UNLIKELY(conn->in_flight.puts_aside))
        vbi_conn_block(conn); /* to open the fast path again */
    vbi_conn_drop(conn);
}

static void unblock(struct vbi_worker *worker)
{
    for (struct vbi_conn *conn;
         worker->to_unblock && (conn = VBI_TAKE(&worker->blocked, struct vbi_conn, blocked_node));
         worker->to_unblock--)
        vbi_conn_schedule(conn);
    worker->to_unblock = 0;
    if (!vbi_list_empty(&worker->blocked))
        worker->unblock_at = 1; /* The others follow in the next full poll. */
}

void vbi_worker_run_tasks(struct vbi_worker *worker)
{
    if (worker->is_running)
        return;
    worker->is_running = true;
    for (struct vbi_conn *conn;;) {
        if (VBI_UNLIKELY(!vbi_list_empty(&worker->failed) || !vbi_list_empty(&worker->halted))) {
            vbi_recovery_run(worker);
        } else if (worker->to_unblock) {
            unblock(worker);
        } else if ((conn = VBI_FIRST(&worker->runnable, struct vbi_conn, runnable_node))) {
            vbi_unlist(&conn->runnable_node);
            run_conn(conn);
        } else if (VBI_UNLIKELY(!vbi_list_empty(&worker->ended))) {
            conn = VBI_TAKE(&worker->ended, struct vbi_conn, end.node);
            worker->hooks->ended(conn);
            vbi_conn_drop(conn);
        } else {
            break;
        }
    }
    worker->has_tasks = worker->is_running = false;
    if (VBI_UNLIKELY(!vbi_list_empty(&worker->callbacks.due)))
        vbi_callbacks_run(worker);
}

/* Nothing is before @op, so the connection needs a turn only if @op leaves it something to do. */
static void step_at_once(struct vbi_conn *conn, struct vbi_op *op)
{
    int rc = pending_step(op);
    if (VBI_UNLIKELY(unless_waiting(rc) < 0))
        vbi_conn_end(conn, rc, NULL);
    else if (rc < 0 || conn->in_flight.puts_aside)
        vbi_conn_schedule(conn);
}

void vbi_conn_submit(struct vbi_conn *conn, struct vbi_op *op)
{
    op->conn = conn;
    struct vbi_stream *stream = vbi_op_stream(op);
    if (op->mem)
        op->mem->users++;
    if (op->flags & VB_ASYNC) {
        conn->refs++;
        conn->events.async_open[vbi_op_open_kind(op)]++;
    }
    if (op->kind == VBI_OP_FLUSH || (op->kind == VBI_OP_RECV && op->flags & VB_QUIET))
        vbi_append(&vbi_flushes_of(conn)->order, &op->flush_node);
    if (op->kind == VBI_OP_RECV && op->flags & VB_TAGGED) {
        vbi_tagged_post(op);
    } else if (op->kind == VBI_OP_RECV && op->flags & VB_NOTIFY) {
        op->state = VBI_OP_EXPECTED;
        vbi_append(&conn->expected_notifications, &op->node);
        vbi_match_notifications(conn);
    } else if (op->kind == VBI_OP_RECV) {
        conn->fast.is_clear = false;
        vbi_op_enter(op, VBI_OP_EXPECTED);
        vbi_match(stream);
    } else if (vbi_stream_failure(stream)) {
        vbi_op_finish(op, vbi_stream_failure(stream));
    } else {
        vbi_op_enter(op, VBI_OP_PENDING);
        if (op->kind != VBI_OP_SEND && conn->fast.link && !conn->worker->has_tasks)
            step_at_once(conn, op);
        else
            vbi_conn_schedule(conn);
    }
    vbi_worker_run(conn->worker);
}

int64_t vbi_conn_report(struct vbi_conn *conn, int64_t len)
{
    const struct vbi_credits *credits = conn->rails[0]->credits;
    struct vbi_worker *worker = conn->worker;
    uint32_t frames = credits->freed - credits->granted;
    /* With the fast path open, nothing has to go before it. */
    if (frames >= credits->batch && vbi_send_counts(conn, VBI_CREDIT) < 0)
        vbi_conn_owe(conn, VBI_CREDIT);
    if (vbi_window_is_due(&conn->streams[VBI_USER_STREAM]))
        vbi_conn_schedule(conn);
    if (frames < worker->polls_to_full)
        worker->polls_to_full -= frames;
    else
        vbi_progress_fully(worker);
    vbi_worker_run(worker);
    return len;
}

void vbi_worker_settle(struct vbi_worker *worker)
{
    do {
        if (atomic_exchange(&worker->is_signalled, false))
            worker->hooks->signalled(worker);
        vbi_worker_run(worker);
    } while (worker->is_signalled);
}

int vbi_finish_poll(struct vbi_worker *worker, int count)
{
    if (VBI_UNLIKELY(atomic_load_explicit(&worker->is_signalled, memory_order_relaxed))) {
        vbi_worker_settle(worker);
        return count + 1;
    }
    count += worker->has_tasks;
    vbi_worker_run(worker);
    return count;
}

int vbi_progress_fully(struct vbi_worker *worker)
{
    worker->polls_to_full = FULL_POLL_EVERY;
    unsigned polls = atomic_load_explicit(&worker->full_polls, memory_order_relaxed);
    atomic_store_explicit(&worker->full_polls, polls + 1, memory_order_relaxed);
    vbi_worker_ring(worker);
    int count = vbi_worker_poll(worker, VBI_POLL_FULLY);
    bool is_due = worker->unblock_at != VBI_NEVER && worker->unblock_at <= vbi_now();
    if (is_due)
        worker->unblock_at = VBI_NEVER;
    if (vbi_bounces_mark_stalled(&worker->bounces) || is_due)
        vbi_worker_unblock(worker, UINT32_MAX);
    if (VBI_UNLIKELY(worker->callbacks.next_at != VBI_NEVER))
        vbi_callbacks_expire(worker);
    return vbi_finish_poll(worker, count);
}

int vbi_worker_prepare_sleep(struct vbi_worker *worker)
{
    /* What is there may be a blocked call's wake-up, and then that call clears it. */
    if (!worker->waits.poller) {
        struct vbi_wakeups wakeups;
        vbi_worker_await(worker, 0, &wakeups);
        vbi_worker_clear(worker, &wakeups);
    }
    vbi_worker_arm(worker);
    return vbi_progress_fully(worker);
}
