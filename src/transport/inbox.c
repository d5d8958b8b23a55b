#include "transport/inbox.h"

#include "base/copy.h"
#include "transport/large.h"

#include <inttypes.h>

void vbi_lane_return_credits(struct vbi_lane *lane)
{
    struct vbi_link *link = lane->link;
    if (link->is_stopped) {
        vbi_link_free_if_unused(link);
        return;
    }
    link->conn->owes_credits = true;
    vbi_conn_pump(link->conn);
}

struct vbi_msg *vbi_msg_create(const struct vbi_msg *like)
{
    /* Only receive buffers need the fields from `wr` on. */
    size_t head = VBI_ROUND_UP(offsetof(struct vbi_msg, wr), 16);
    struct vbi_msg *msg = malloc(VBI_MAX(head + like->len, sizeof *msg));
    if (!msg)
        return NULL;
    memset(msg, 0, head);
    msg->body = (uint8_t *)msg + head;
    msg->len = like->len;
    msg->seq = like->seq;
    msg->type = like->type;
    return msg;
}

struct vbi_msg *vbi_msg_copy_out(struct vbi_conn *conn, struct vbi_msg *frame, bool keeps_credit)
{
    struct vbi_msg *copy = vbi_msg_create(frame);
    if (copy)
        vbi_copy(copy->body, frame->body, frame->len);
    if (copy && keeps_credit) {
        copy->lane = frame->lane;
        frame->lane = NULL;
    }
    vbi_msg_free(frame);
    if (!copy)
        vbi_conn_end(conn, vbi_no_memory(), NULL);
    if (copy && conn->state == VBI_ENDED) { /* Returning the credit failed. */
        vbi_msg_free(copy);
        return NULL;
    }
    return copy;
}

static void discard(struct vbi_msg *msg)
{
    struct vbi_conn *conn = msg->stream->conn;
    int rc = 0;
    if (msg->type == VBI_ANNOUNCE && conn->state != VBI_ENDED && !conn->has_sent_fin)
        rc = vbi_large_answer(conn, msg, NULL);
    vbi_msg_consume(msg);
    if (rc < 0)
        vbi_conn_end(conn, rc, NULL);
}

static bool is_within_limits(struct vbi_stream *stream, const struct vbi_msg *msg, uint32_t charge)
{
    struct vbi_conn *conn = stream->conn;
    if (!vbi_window_admits(stream, charge))
        vbi_conn_violation(conn, "it sent more than its window allows");
    else if (stream == conn->streams && msg->type != VBI_NOTIFY && msg->len > conn->max_message)
        vbi_conn_violation(conn, "it sent a message above the largest that was agreed");
    return conn->state != VBI_ENDED;
}

/* A queued message must not hold a buffer that its lane or its shared queue is short of. */
static struct vbi_msg *free_scarce_buffer(struct vbi_conn *conn, struct vbi_msg *msg)
{
    struct vbi_lane *lane = msg->lane;
    if (msg->rq && (lane->held > lane->held_max || msg->rq->held > msg->rq->held_max))
        return vbi_msg_copy_out(conn, msg, false);
    if (!msg->rq && lane) {
        msg->lane = NULL;
        vbi_lane_free_one(lane);
    }
    return msg;
}

static void add(struct vbi_stream *stream, struct vbi_list *list, struct vbi_msg *msg,
                uint32_t charge)
{
    struct vbi_conn *conn = stream->conn;
    if (vbi_stream_is_aborted(stream) || !is_within_limits(stream, msg, charge)) {
        vbi_msg_free(msg);
        return;
    }
    const struct vbi_op *waiting = VBI_FIRST(&stream->receives, struct vbi_op, node);
    bool leaves_at_once = conn->is_closing || (list == &stream->inbox && vbi_list_empty(list) &&
                                               waiting && waiting->len >= msg->len);
    if (!leaves_at_once && !(msg = free_scarce_buffer(conn, msg)))
        return;
    msg->stream = stream;
    stream->arrived += msg->charge = charge;
    if (conn->is_closing) {
        discard(msg);
        vbi_conn_pump(conn);
        return;
    }
    vbi_append(list, &msg->node);
    vbi_conn_mark_ready(conn);
    vbi_append_once(&conn->engine->unread, &conn->intake.node);
    vbi_inbox_match(stream);
}

void vbi_inbox_add_slowly(struct vbi_stream *stream, struct vbi_msg *msg, uint32_t charge)
{
    add(stream, &stream->inbox, msg, charge);
}

void vbi_inbox_add_note(struct vbi_conn *conn, struct vbi_msg *frame)
{
    add(&conn->streams[VBI_USER_STREAM], &conn->notes, frame, VBI_FRAME_CHARGE);
}

static void refuse_too_small(struct vbi_op *op, const struct vbi_msg *msg)
{
    int rc = vbi_fail(VB_ERANGE, "buffer-size",
                      "the message from %s is %" PRIu64 " bytes, and the buffer holds %" PRIu64
                      "; it stays queued, so receive again with more room",
                      op->conn->peer, msg->len, op->len);
    op->len = msg->len;
    vbi_op_refuse(op, rc);
}

/* Returns false if the receive has to wait. */
static bool meet(struct vbi_op *op, struct vbi_msg *msg)
{
    if (msg->len > op->len) {
        refuse_too_small(op, msg);
        return true;
    }
    if (msg->type == VBI_DATA)
        return false;
    struct vbi_conn *conn = op->conn;
    msg = VBI_TAKE(&msg->stream->inbox, struct vbi_msg, node);
    if (msg->type == VBI_ANNOUNCE) {
        vbi_large_receive(op, msg);
        vbi_msg_consume(msg);
        vbi_conn_pump(conn);
    } else {
        vbi_span_write(&op->span, 0, msg->body, op->len = msg->len);
        vbi_op_finish(op, 0);
        vbi_msg_consume(msg);
    }
    return true;
}

void vbi_inbox_match(struct vbi_stream *stream)
{
    struct vbi_conn *conn = stream->conn;
    for (struct vbi_op *op; (op = VBI_FIRST(&stream->receives, struct vbi_op, node));) {
        struct vbi_msg *msg = VBI_FIRST(&stream->inbox, struct vbi_msg, node);
        if (!msg && vbi_stream_failure(stream)->code)
            vbi_op_finish(op, vbi_stream_failure(stream)->code);
        else if (!msg || !meet(op, msg))
            break;
        vbi_conn_mark_ready(conn); /* What was behind that message may now be an event. */
    }
}

void vbi_inbox_filled(struct vbi_msg *msg)
{
    msg->type = VBI_MESSAGE;
    vbi_conn_mark_ready(msg->stream->conn);
    vbi_inbox_match(msg->stream);
}

static void discard_list(struct vbi_list *list)
{
    for (struct vbi_msg *msg; (msg = VBI_TAKE(list, struct vbi_msg, node));)
        discard(msg);
}

void vbi_inbox_discard(struct vbi_conn *conn)
{
    /* Until every announcement is declined, the connection must not decide that it is done. */
    bool was_pumping = conn->is_pumping;
    conn->is_pumping = true;
    for (int i = 0; i < VBI_STREAMS; i++)
        discard_list(&conn->streams[i].inbox);
    discard_list(&conn->notes);
    conn->is_pumping = was_pumping;
}

void vbi_stream_abandon(struct vbi_stream *stream)
{
    struct vbi_list *lists[] = {&stream->pending, &stream->receives};
    for (size_t i = 0; i < VBI_COUNT(lists); i++)
        for (struct vbi_op *op; (op = VBI_TAKE(lists[i], struct vbi_op, node));)
            vbi_op_finish(op, VB_ECANCELED);
    discard_list(&stream->inbox);
}

void vbi_inbox_cut(struct vbi_stream *stream)
{
    free(stream->partial);
    stream->partial = NULL;
    bool is_past_gap = stream->has_gap;
    VBI_EACH_SAFE (msg, &stream->inbox, struct vbi_msg, node) {
        is_past_gap |= !vbi_msg_is_whole(msg);
        if (is_past_gap) {
            vbi_unlist(&msg->node);
            vbi_msg_consume(msg);
        }
    }
    stream->has_gap = false;
}
