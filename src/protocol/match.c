#include "protocol/match.h"

#include "protocol/card_copy.h"
#include "protocol/counters.h"
#include "protocol/outcome.h"
#include "protocol/rendezvous.h"

#include <verbena/multicast.h>

int vbi_message_discard(struct vbi_msg *msg)
{
    struct vbi_conn *conn = msg->stream->conn;
    if (msg->type == VBI_DATA) { /* A read may still be filling it. */
        vbi_move(&conn->intake.unqueued, &msg->node);
        return 0;
    }
    bool declines =
        msg->type == VBI_RTS && conn->state != VBI_ENDED && conn->close_state != VBI_SENT_CLOSE;
    int rc = declines ? vbi_rendezvous_answer(msg, NULL) : 0;
    vbi_msg_consume(msg);
    return rc;
}

int vbi_messages_discard(struct vbi_list *list)
{
    int rc = 0;
    for (struct vbi_msg *msg; (msg = VBI_TAKE(list, struct vbi_msg, node));)
        rc = vbi_message_discard(msg) < 0 ? VB_ELIMIT : rc;
    return rc;
}

static VBI_NEVER_INLINE int check_window(struct vbi_stream *stream, uint32_t charge)
{
    if (stream->arrived + charge - stream->reported > stream->window)
        return vbi_violation(stream->conn, "it sent more than its window allows");
    if (stream->arrived + charge - stream->consumed >= vbi_crowd_bytes(stream))
        vbi_conn_schedule(stream->conn); /* A tagged receive may wait behind these. */
    return 0;
}

static inline uint32_t charge_of(const struct vbi_msg *msg)
{
    return (msg->type == VBI_EAGER ? msg->len : 0) + VBI_FRAME_CHARGE;
}

static VBI_ALWAYS_INLINE int check_limits(const struct vbi_msg *msg, uint32_t charge)
{
    struct vbi_stream *stream = msg->stream;
    const struct vbi_conn *conn = stream->conn;
    if (VBI_UNLIKELY(stream->arrived + charge - stream->reported > stream->watermark))
        VBI_TRY(check_window(stream, charge));
    if (VBI_UNLIKELY(msg->len > conn->max_message) && stream == conn->streams &&
        msg->type != VBI_NOTIFY)
        return vbi_violation(conn, "it sent a message above the largest that was agreed");
    return 0;
}

/* A queued message must not hold a buffer or a credit that its lane or its queue is short of. */
static int free_scarce_buffer(struct vbi_msg **place)
{
    struct vbi_msg *msg = *place;
    struct vbi_credits *credits = msg->credits;
    if (VBI_LIKELY(msg->frame)) {
        const struct vbi_buffers *buffers = msg->frame->buffers;
        bool is_scarce = credits->held > credits->held_max || buffers->held > buffers->held_max;
        return VBI_UNLIKELY(is_scarce) ? vbi_msg_copy_out(place, false) : 0;
    }
    if (credits) {
        msg->credits = NULL;
        credits->held--;
        vbi_credit_free(credits);
    }
    return 0;
}

int vbi_match_arrival(struct vbi_msg *msg)
{
    struct vbi_stream *stream = msg->stream;
    struct vbi_conn *conn = stream->conn;
    uint32_t charge = charge_of(msg);
    bool is_aborted = vbi_stream_is_aborted(stream);
    int rc = is_aborted ? 0 : check_limits(msg, charge);
    if (VBI_UNLIKELY(rc < 0 || is_aborted)) {
        vbi_msg_free(msg);
        return rc;
    }
    struct vbi_list *list = msg->type == VBI_NOTIFY ? &conn->notifications : &stream->unexpected;
    const struct vbi_op *receive = VBI_FIRST(&stream->expected, struct vbi_op, node);
    bool leaves_at_once =
        conn->close_state != VBI_OPEN || (receive && list == &stream->unexpected &&
                                          vbi_list_empty(list) && receive->len >= msg->len);
    VBI_TRY(leaves_at_once ? 0 : free_scarce_buffer(&msg));
    msg->charge = charge;
    vbi_count_arrival(stream, charge, charge - VBI_FRAME_CHARGE);
    if (VBI_UNLIKELY(conn->close_state != VBI_OPEN))
        return vbi_message_discard(msg);
    conn->fast.is_clear = false;
    vbi_msg_enqueue(list, msg);
    vbi_conn_mark_ready(conn);
    vbi_append_once(&conn->worker->unread, &conn->intake.node);
    if (VBI_UNLIKELY(list == &conn->notifications))
        vbi_match_notifications(conn);
    else if (receive)
        vbi_match(stream);
    return 0;
}

int vbi_arrival_admit(struct vbi_msg *msg)
{
    struct vbi_stream *stream = msg->stream;
    bool is_aborted = vbi_stream_is_aborted(stream);
    int rc = is_aborted ? 0 : check_limits(msg, charge_of(msg));
    if (rc < 0 || is_aborted) {
        vbi_msg_free(msg);
        return rc;
    }
    msg->charge = charge_of(msg);
    vbi_count_arrival(stream, msg->charge, msg->charge - VBI_FRAME_CHARGE);
    return stream->conn->close_state == VBI_OPEN ? 1 : vbi_message_discard(msg);
}

static VBI_COLD void refuse_too_small(struct vbi_op *op, struct vbi_msg *msg)
{
    int rc = vbi_fail(VB_ERANGE, "buffer-size",
                      "the message from %s is %" PRIu64 " bytes, and the buffer holds %" PRIu64
                      "; it stays queued, so receive again with more room",
                      op->conn->peer, msg->len, op->len);
    op->len = msg->len;
    msg->is_seen = true;
    vbi_op_refuse(op, rc);
}

static bool allocate(struct vbi_op *op, const struct vbi_msg *msg)
{
    op->span.base = malloc(VBI_MAX(msg->len, 1));
    if (op->span.base) {
        op->span.len = op->len = msg->len;
        return true;
    }
    vbi_op_refuse(op, vbi_fail(VB_ELIMIT, "memory",
                               "out of memory for the message from %s, which is %" PRIu64
                               " bytes; it stays queued",
                               op->conn->peer, msg->len));
    return false;
}

bool vbi_receive_make_room(struct vbi_op *op, struct vbi_msg *msg)
{
    if (VBI_UNLIKELY(op->allocated))
        return allocate(op, msg);
    if (VBI_LIKELY(msg->len <= op->len))
        return true;
    refuse_too_small(op, msg);
    return false;
}

static VBI_ALWAYS_INLINE void take(struct vbi_op *op, struct vbi_msg *msg)
{
    if (msg->type == VBI_RTS) {
        vbi_rendezvous_receive(op, msg);
        vbi_msg_consume(msg);
    } else if (VBI_UNLIKELY(op->is_on_device)) {
        op->len = msg->len;
        vbi_card_copy(op, 0, msg->body, msg->len);
        vbi_msg_consume(msg);
        vbi_card_copy_finish(op);
    } else {
        op->len = msg->len;
        if (op->stream == VBI_USER_STREAM || !op->read || !op->read(op, msg->body, msg->len))
            vbi_span_write(&op->span, 0, msg->body, msg->len);
        if (VBI_UNLIKELY(op->flags & VBI_WANTS_SOURCE))
            memcpy(op->source, msg->body - sizeof *op->source, sizeof *op->source);
        vbi_msg_consume(msg);
        vbi_op_finish(op, 0);
    }
}

void vbi_receive_take(struct vbi_op *op, struct vbi_msg *msg)
{
    take(op, msg);
}

/* Returns false if the receive has to wait. */
static bool match_one(struct vbi_op *op, struct vbi_msg *msg)
{
    if (msg->type == VBI_DATA && (op->allocated || msg->len <= op->len))
        return false;
    if (vbi_receive_make_room(op, msg))
        take(op, msg);
    return true;
}

void vbi_match(struct vbi_stream *stream)
{
    struct vbi_conn *conn = stream->conn;
    for (struct vbi_op *op; (op = VBI_FIRST(&stream->expected, struct vbi_op, node));) {
        struct vbi_msg *msg = VBI_FIRST(&stream->unexpected, struct vbi_msg, node);
        if (!msg && vbi_stream_failure(stream))
            vbi_op_finish(op, vbi_stream_failure(stream));
        else if (!msg || !match_one(op, msg))
            break;
        vbi_conn_mark_ready(conn); /* What was behind that message may now be an event. */
    }
}

void vbi_match_notifications(struct vbi_conn *conn)
{
    int failure = vbi_conn_failure(conn)->code;
    for (struct vbi_op *op; (op = VBI_FIRST(&conn->expected_notifications, struct vbi_op, node));) {
        struct vbi_msg *note = VBI_FIRST(&conn->notifications, struct vbi_msg, node);
        if (!note && !failure)
            break;
        if (note) {
            op->operand = vbi_load64(note->body);
            vbi_span_write(&op->span, 0, &op->operand, sizeof op->operand);
            vbi_msg_consume(note);
        }
        vbi_op_finish(op, note ? 0 : failure);
        vbi_conn_mark_ready(conn); /* The end may now be an event. */
    }
}

void vbi_stream_cut(struct vbi_stream *stream)
{
    free(stream->partial);
    stream->partial = NULL;
    bool is_past_gap = stream->has_gap;
    VBI_EACH_SAFE (msg, &stream->unexpected, struct vbi_msg, node) {
        is_past_gap |= msg->type != VBI_EAGER;
        if (is_past_gap)
            vbi_msg_consume(msg);
    }
    stream->has_gap = false;
    struct vbi_list *unqueued = &stream->conn->intake.unqueued;
    for (struct vbi_msg *msg;
         stream == stream->conn->streams && (msg = VBI_TAKE(unqueued, struct vbi_msg, node));)
        vbi_msg_consume(msg);
}
