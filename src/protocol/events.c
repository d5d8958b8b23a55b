#include "protocol/events.h"

#include "protocol/cause.h"
#include "protocol/event.h"
#include "protocol/intake.h"
#include "protocol/loans.h"
#include "protocol/message.h"
#include "protocol/op_pool.h"
#include "protocol/outcome.h"
#include "protocol/progress.h"
#include "protocol/tagged.h"
#include "protocol/work.h"

#include <verbena/multicast.h>

static struct vbi_op *take_done(struct vbi_conn *conn)
{
    struct vbi_op *op = VBI_TAKE(&conn->events.done, struct vbi_op, node);
    conn->events.done_count--;
    conn->events.receives_done -= op->kind == VBI_OP_RECV;
    return op;
}

/* For a failure that is not an operation's own. */
static VBI_COLD struct vbi_msg *word_cause(struct vbi_conn *conn, int status, bool is_cancelled)
{
    struct vbi_last_error before;
    vbi_error_set_aside(&before);
    if (is_cancelled)
        vbi_conn_fail_cancelled(conn);
    else
        vbi_conn_raise(conn, status);
    struct vbi_msg *cause = vbi_cause_create(conn);
    vbi_error_put_back(&before);
    return cause;
}

static VBI_COLD void report_failure(struct vbi_op *op, vb_event *event)
{
    bool is_cancelled = op->status == op->stop_code;
    vbi_cause_lend(op->cause ? op->cause : word_cause(op->conn, op->status, is_cancelled), event);
    op->cause = NULL;
}

static void report_operation(struct vbi_conn *conn, vb_event *event)
{
    struct vbi_op *op = take_done(conn);
    vbi_event_begin(event, conn, op->event ? op->event : VB_EV_DONE);
    event->status = op->status;
    event->user = op->user;
    if (op->kind == VBI_OP_RECV && (op->status == 0 || op->status == VB_ERANGE))
        event->len = op->len;
    else if (VBI_UNLIKELY(op->is_stopped_put_list))
        event->len = op->issued;
    if (VBI_UNLIKELY(op->status))
        report_failure(op, event);
    else if (VBI_UNLIKELY(op->flags & VB_NOTIFY) && op->kind == VBI_OP_RECV)
        event->value = op->operand;
    if (vbi_op_open_kind(op) == VBI_OPEN_TAGGED_RECEIVES) {
        vb_envelope envelope = vbi_op_envelope(op);
        event->tag = envelope.tag;
        event->rank = envelope.rank;
    }
    vbi_op_retire(op);
}

static void report_notification(struct vbi_conn *conn, struct vbi_msg *note, vb_event *event)
{
    vbi_event_begin(event, conn, VB_EV_NOTIFY);
    event->value = vbi_load64(note->body);
    vbi_msg_consume(note);
}

static inline void lend(struct vbi_conn *conn, struct vbi_msg *msg, vb_event *event)
{
    vbi_event_begin(event, conn, VB_EV_MESSAGE);
    event->data = msg->body;
    event->len = msg->len;
    if (VBI_UNLIKELY(conn->is_multicast))
        event->source = (const vb_source *)(const void *)msg->body - 1;
    msg->loans = 1;
    conn->refs++;
    vbi_move(&conn->worker->loans.current->lent, &msg->node);
}

/* VB_EV_LARGE is reported once. Later messages wait until that one is received. */
static bool report_large(struct vbi_conn *conn, struct vbi_msg *msg, vb_event *event)
{
    if (msg->is_reported || !vbi_list_empty(&msg->stream->expected))
        return false;
    msg->is_reported = true;
    vbi_event_begin(event, conn, VB_EV_LARGE);
    event->len = msg->len;
    return true;
}

static inline bool report_writable(struct vbi_conn *conn, vb_event *event)
{
    if (VBI_LIKELY(!vbi_conn_owes_writable(conn)))
        return false;
    conn->events.was_full[0] &= conn->events.async_open[0] > conn->events.depth / 2;
    conn->events.was_full[1] &= conn->events.async_open[1] > conn->events.depth / 2;
    vbi_event_begin(event, conn, VB_EV_WRITABLE);
    return true;
}

static bool report_end(struct vbi_conn *conn, vb_event *event)
{
    int code = vbi_conn_failure(conn)->code;
    if (!code || conn->events.has_told_end || !vbi_list_empty(&conn->notifications) ||
        !vbi_list_empty(&conn->streams[VBI_USER_STREAM].unexpected))
        return false;
    conn->events.has_told_end = true;
    vbi_event_begin(event, conn, VB_EV_ENDED);
    event->status = code;
    vbi_cause_lend(word_cause(conn, code, false), event);
    return true;
}

/* @msg, if it came before the frame numbered @end. */
static inline struct vbi_msg *if_before(struct vbi_msg *msg, uint32_t end)
{
    return msg && (int32_t)(msg->seq - end) < 0 ? msg : NULL;
}

static inline bool report_arrival(struct vbi_conn *conn, bool in_round, vb_event *event)
{
    if (VBI_UNLIKELY(conn->events.is_paused))
        return false;
    struct vbi_msg *msg =
        VBI_FIRST(&conn->streams[VBI_USER_STREAM].unexpected, struct vbi_msg, node);
    struct vbi_msg *note = VBI_FIRST(&conn->notifications, struct vbi_msg, node);
    if (VBI_UNLIKELY(in_round)) {
        /* A finished receive holds an earlier message than any in the queue. */
        msg = conn->events.receives_done ? NULL : if_before(msg, conn->events.round_end);
        note = if_before(note, conn->events.round_end);
    }
    if (VBI_UNLIKELY(note) && (!msg || (int32_t)(note->seq - msg->seq) < 0 || msg->is_reported)) {
        report_notification(conn, note, event);
        return true;
    }
    if (VBI_LIKELY(msg && msg->type == VBI_EAGER && !msg->is_reported)) {
        lend(conn, msg, event);
        return true;
    }
    return msg && report_large(conn, msg, event);
}

static void report_in_round(struct vbi_conn *conn, vb_event *event)
{
    struct vbi_conn_events *events = &conn->events;
    if (!events->done_in_round) {
        if (events->is_in_round && conn->events.ep &&
            (report_writable(conn, event) || report_arrival(conn, true, event)))
            return;
        events->done_in_round = events->done_count;
        events->round_end = conn->in.next;
    }
    events->done_in_round--;
    events->is_in_round = true;
    report_operation(conn, event);
}

static inline bool report_next(struct vbi_conn *conn, vb_event *event)
{
    if (conn->events.done_count) {
        report_in_round(conn, event);
        return true;
    }
    if (conn->events.ep && (report_writable(conn, event) || report_arrival(conn, false, event)))
        return true;
    conn->events.is_in_round = false;
    return conn->events.ep && report_end(conn, event);
}

static bool has_nothing_to_report(const struct vbi_conn *conn)
{
    const struct vbi_conn_events *events = &conn->events;
    return !events->done_count && events->ep && !events->was_full[0] && !events->was_full[1] &&
           !vbi_conn_failure(conn)->code &&
           vbi_list_empty(&conn->streams[VBI_USER_STREAM].unexpected) &&
           vbi_list_empty(&conn->notifications) && vbi_list_empty(&conn->in.early);
}

int vbi_events_collect(struct vbi_worker *worker, vb_event *out, int max)
{
    int count = 0;
    for (struct vbi_conn *conn; count < max &&
                                (conn = VBI_FIRST(&worker->ready, struct vbi_conn, events.node)) &&
                                vbi_loans_make_room(&worker->loans);) {
        vbi_unlist(&conn->events.node);
        conn->refs++; /* An event may hold the last reference. */
        int before = count, turn_end = VBI_MIN(max, count + VBI_EVENTS_PER_TURN);
        while (count < turn_end && report_next(conn, &out[count]))
            count++;
        if (has_nothing_to_report(conn)) {
            vbi_unlist(&conn->events.node);
            conn->events.is_plain = true;
            conn->events.is_in_round = false;
        } else if (count == turn_end) {
            vbi_conn_mark_ready(conn);
        }
        if (count > before)
            vbi_loans_lend_conn(&worker->loans, conn);
        vbi_conn_drop(conn);
    }
    if (VBI_UNLIKELY(worker->loans.is_shared))
        vbi_take_in_lent(&worker->loans.current->lent);
    vbi_worker_run(worker); /* Notifications have left their windows. */
    return count;
}

void vbi_events_discard(struct vbi_worker *worker)
{
    for (struct vbi_conn *conn; (conn = VBI_TAKE(&worker->ready, struct vbi_conn, events.node));) {
        conn->refs++;
        while (conn->events.done_count)
            vbi_op_retire(take_done(conn));
        vbi_unlist(&conn->events.node);
        vbi_conn_drop(conn);
    }
}

void vbi_worker_empty(struct vbi_worker *worker)
{
    vbi_worker_run(worker);
    vbi_events_discard(worker);
    vbi_loans_free(&worker->loans);
    vbi_op_pool_free(worker);
    vbi_worker_poll(worker, VBI_POLL_LAST);
    for (struct vbi_work *work; (work = worker->spare_works); free(work))
        worker->spare_works = work->next;
}
