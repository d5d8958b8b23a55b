#include "protocol/close.h"

#include "protocol/completion.h"
#include "protocol/control.h"
#include "protocol/flush.h"
#include "protocol/match.h"
#include "protocol/outcome.h"
#include "protocol/put_log.h"
#include "protocol/rails.h"
#include "protocol/short_frames.h"
#include "protocol/tagged.h"

static void cancel_all(struct vbi_list *ops)
{
    for (struct vbi_op *op; (op = VBI_FIRST(ops, struct vbi_op, node));)
        vbi_op_finish(op, VB_ECANCELED);
}

static void discard_messages(struct vbi_conn *conn, struct vbi_list *list)
{
    int rc = vbi_messages_discard(list);
    if (rc < 0)
        vbi_conn_end(conn, rc, NULL);
}

void vbi_stream_abandon(struct vbi_stream *stream)
{
    /* A send that has bound windows, or sent some fragments, has begun. */
    VBI_EACH_SAFE (op, &stream->pending, struct vbi_op, node) {
        if (!op->access && !op->issued)
            vbi_op_finish(op, VB_ECANCELED);
    }
    cancel_all(&stream->expected);
    discard_messages(stream->conn, &stream->unexpected);
    vbi_conn_schedule(stream->conn);
}

bool vbi_op_drop_resends(struct vbi_op *op)
{
    uint32_t before = op->works;
    /* A frame has a sequence number, so it must stay. */
    for (struct vbi_work **place = &op->conn->recovery.resend, *work; (work = *place);) {
        if (work->op == op && !vbi_work_is_frame(work)) {
            *place = work->next;
            vbi_work_finish(work, false);
        } else {
            place = &work->next;
        }
    }
    return op->works < before;
}

bool vbi_op_recall(struct vbi_op *op)
{
    vbi_op_drop_resends(op);
    if (op->works)
        return false;
    vbi_op_stream(op)->has_recalled = true;
    vbi_op_finish(op, VB_ECANCELED); /* Finishing revokes its keys. */
    return true;
}

void vbi_conn_close(struct vbi_conn *conn)
{
    if (conn->close_state != VBI_OPEN)
        return;
    conn->close_state = VBI_CLOSING;
    conn->fast = (struct vbi_fast_path){0};
    vbi_flush_cancel_behind_receives(conn);
    /* A receive that has given out keys goes on, or the sender's writes would break the link. */
    VBI_EACH_SAFE (op, &conn->ops[VBI_OP_AWAITS_DATA], struct vbi_op, node) {
        if (!op->access)
            vbi_op_finish(op, VB_ECANCELED);
    }
    for (int i = 0; i < VBI_STREAMS; i++) {
        cancel_all(&conn->streams[i].expected);
        discard_messages(conn, &conn->streams[i].unexpected);
    }
    cancel_all(&conn->expected_notifications);
    discard_messages(conn, &conn->notifications);
    if (vbi_tags_close(conn) < 0)
        vbi_conn_end(conn, VB_ELIMIT, NULL);
    if (conn->state == VBI_CONNECTING && !vbi_conn_has_pending(conn))
        vbi_conn_end(conn, vbi_fail(VB_ECANCELED, "closed", "the endpoint was closed"), NULL);
    vbi_conn_schedule(conn);
}

int vbi_close_step(struct vbi_conn *conn)
{
    if (conn->close_state == VBI_CLOSING) {
        bool is_busy =
            vbi_conn_has_pending(conn) || vbi_conn_has_begun_ops(conn, VBI_OP_AWAITS_DATA);
        VBI_TRY(is_busy ? VB_EAGAIN : vbi_send_counts(conn, VBI_CLOSE));
        conn->close_state = VBI_SENT_CLOSE;
    }
    if (conn->in_flight.control || vbi_stream_is_unconfirmed(&conn->streams[0]) ||
        vbi_stream_is_unconfirmed(&conn->streams[1]))
        return vbi_await_card(conn, vbi_first_lane(conn));
    return vbi_fail(VB_ECANCELED, "closed", "the endpoint was closed");
}

/* The resend list is in order. A message that has arrived implies the puts before it. */
static uint64_t count_undelivered(const struct vbi_conn *conn, const uint32_t *expected)
{
    uint64_t messages = 0, puts = 0;
    for (struct vbi_work *work = conn->recovery.resend; work; work = work->next) {
        if (work->kind == VBI_WORK_PUT && !work->is_acknowledged)
            puts += vbi_work_call_count(work);
        if (!vbi_work_is_frame(work))
            continue;
        enum vbi_frame_type type = vbi_work_type(work);
        if (!expected || (int32_t)(vbi_work_seq(work) - *expected) >= 0)
            messages += type <= VBI_DATA && type != VBI_RTS; /* An RTS counts as its op. */
        else if (vbi_frame_reveals_puts(type))
            puts = 0;
    }
    return messages + puts;
}

static void finish_listed(struct vbi_list *ops, struct vbi_stream *stream, int code)
{
    VBI_EACH_SAFE (op, ops, struct vbi_op, node) {
        if (vbi_op_stream(op) != stream)
            continue;
        op->has_succeeded &= !op->copies_owed;
        /* A put that waits for the card is counted by its works. */
        bool is_outward =
            op->kind == VBI_OP_SEND || (op->kind == VBI_OP_PUT && op->state != VBI_OP_AWAITS_CARD);
        stream->conn->end.undelivered += !op->has_succeeded && !op->stop_code && is_outward;
        bool leaves_gap = !op->has_succeeded && op->kind == VBI_OP_RECV &&
                          op->state != VBI_OP_EXPECTED && !op->is_internal;
        if (leaves_gap && op->flags & VB_TAGGED)
            vbi_tags_note_gap(op);
        else
            stream->has_gap |= leaves_gap;
        if (op->copies_owed && code == VB_ECLOSED) /* That would say that nothing was lost. */
            vbi_op_refuse(op, vbi_error_raise(&op->conn->copies.failure));
        else
            vbi_op_finish(op, op->has_succeeded ? 0 : code);
    }
}

/* The card must have let go of the stream's buffers. */
static void finish_stream(struct vbi_stream *stream, int code)
{
    struct vbi_conn *conn = stream->conn;
    for (unsigned state = 0; state < VBI_OP_AWAITS_INTAKE; state++)
        finish_listed(&conn->ops[state], stream, code);
    stream->rendezvous_open = 0;
    if (stream == &conn->streams[VBI_USER_STREAM])
        vbi_tags_end(conn, code);
    vbi_stream_cut(stream);
    finish_listed(&stream->pending, stream, code);
    vbi_match(stream); /* Receives get the messages that are whole, and then the failure. */
    vbi_match_notifications(conn);
    finish_listed(&conn->ops[VBI_OP_AWAITS_RECEIVES], stream, code);
    vbi_conn_mark_ready(conn);
}

void vbi_conn_end(struct vbi_conn *conn, int code, const uint32_t *expected)
{
    struct vbi_worker *worker = conn->worker;
    if (conn->state == VBI_ENDED)
        return;
    vbi_error_save(&conn->end.cause, code);
    conn->state = VBI_ENDED;
    conn->refs++;
    vbi_append(&worker->ended, &conn->end.node);
    worker->unended_conns--;
    vbi_worker_unblock(worker, UINT32_MAX);

    /* Either the peer has said that it has stopped, or it is about to read our VBI_CLOSE. */
    bool is_orderly = expected || (conn->close_state == VBI_SENT_CLOSE && !conn->in_flight.control);
    conn->end.must_revoke = !is_orderly && vbi_domain_grants_rights(worker->domain);
    vbi_rails_stop(conn);
    if (!is_orderly)
        vbi_rails_suspect_past(conn);
    vbi_rails_release_past(conn);
    conn->end.undelivered += count_undelivered(conn, expected);
    for (struct vbi_work *work; (work = conn->recovery.resend);) {
        conn->recovery.resend = work->next;
        vbi_work_finish(work, false);
    }
    for (struct vbi_msg *frame; (frame = VBI_TAKE(&conn->in.early, struct vbi_msg, node));)
        vbi_msg_free(frame);
    for (int i = 0; i < VBI_STREAMS; i++)
        finish_stream(&conn->streams[i], code);
    vbi_unlist(&conn->probes.node);
}

/* A frame keeps its number, but must not tell of a put that was dropped, nor borrow a buffer. */
static void drop_user_works(struct vbi_conn *conn)
{
    bool has_dropped = false;
    for (struct vbi_work **place = &conn->recovery.resend, *work; (work = *place);) {
        bool is_users = work->op ? work->op->stream == VBI_USER_STREAM
                                 : work->open == &conn->streams[VBI_USER_STREAM].works_open;
        bool is_lost = is_users && (vbi_work_is_frame(work)
                                        ? work->op != NULL
                                        : work->kind == VBI_WORK_PUT && !work->is_acknowledged);
        has_dropped |= is_lost;
        conn->end.undelivered += is_lost ? vbi_work_call_count(work) : 0;
        if (is_users && !vbi_work_is_frame(work)) {
            *place = work->next;
            vbi_work_finish(work, false);
            continue;
        }
        if (is_users && has_dropped) {
            vbi_work_bytes(work)[0] = VBI_ABORT;
            work->len = VBI_FRAME_HEAD;
            if (work->op)
                work->op->works--;
            work->op = NULL;
            work->region = NULL;
            work->user_len = 0;
        }
        place = &work->next;
    }
}

/*
 * Posted work cannot be recalled, and working links would go on confirming what the peer sends. So
 * they are rebuilt, and VBI_RESUME tells the peer before it repeats or settles anything.
 */
static void abort_user_stream(struct vbi_conn *conn, int code, bool is_own)
{
    if (vbi_conn_failure(conn)->code)
        return;
    vbi_error_save(&conn->end.abort, code);
    if (is_own)
        conn->worker->hooks->revoke(conn);
    if (conn->rail_count && (is_own || conn->state != VBI_RESUMING))
        vbi_rail_lose(conn->rails[0]);
    drop_user_works(conn);
    finish_stream(&conn->streams[VBI_USER_STREAM], code);
    vbi_conn_schedule(conn);
}

void vbi_conn_fail(struct vbi_conn *conn, int code)
{
    if (conn->rank >= 0)
        abort_user_stream(conn, code, true);
    else
        vbi_conn_end(conn, code, NULL);
}

int vbi_conn_on_abort(struct vbi_conn *conn)
{
    if (conn->rank < 0)
        return vbi_violation(conn, "it aborted a stream, though it is in no group");
    abort_user_stream(conn,
                      vbi_fail(VB_EPEER, "peer-aborted",
                               "%s gave up its endpoint to this rank, as after a timeout; its "
                               "vb_ep_error() says why. The group's collectives go on",
                               conn->peer),
                      false);
    return 0;
}
