#include "transport/inbox.h"

#include "base/copy.h"
#include "transport/large.h"

#include <inttypes.h>

/* What the records of a pulled message cost, however short it is. */
enum {
    LARGE_INTAKE_MIN = 1024
};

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
    if (!is_within_limits(stream, msg, charge)) {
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
    vbi_append_once(&conn->engine->unread, &conn->unread_node);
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
        if (!msg && conn->state == VBI_ENDED)
            vbi_op_finish(op, conn->end.code);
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

void vbi_inbox_cut(struct vbi_conn *conn)
{
    for (struct vbi_msg *frame; (frame = VBI_TAKE(&conn->reordered, struct vbi_msg, node));)
        vbi_msg_free(frame);
    for (int i = 0; i < VBI_STREAMS; i++) {
        free(conn->streams[i].partial);
        conn->streams[i].partial = NULL;
        bool is_past_gap = conn->streams[i].has_gap;
        VBI_EACH_SAFE (msg, &conn->streams[i].inbox, struct vbi_msg, node) {
            is_past_gap |= !vbi_msg_is_whole(msg);
            if (is_past_gap) {
                vbi_unlist(&msg->node);
                vbi_msg_consume(msg);
            }
        }
    }
}

/* Until it is filled, its stand-in has the type VBI_DATA. */
static struct vbi_msg *pull_in(struct vbi_conn *conn, struct vbi_msg *announced)
{
    struct vbi_msg *msg = vbi_msg_create(announced);
    if (!msg || vbi_large_answer(conn, announced, msg) < 0) {
        free(msg);
        return NULL;
    }
    msg->type = VBI_DATA;
    msg->stream = announced->stream;
    msg->charge = announced->charge;
    msg->is_reported = announced->is_reported;
    vbi_insert_before(&announced->node, &msg->node);
    vbi_unlist(&announced->node);
    free(announced);
    return msg;
}

/* Those that were taken in before are at the front. Returns false if one did not fit. */
static bool take_in_list(struct vbi_conn *conn, struct vbi_list *list, bool *moved)
{
    struct vbi_engine *engine = conn->engine;
    struct vbi_node *node = &list->ends;
    while (node->prev != &list->ends && VBI_OWNER(node->prev, struct vbi_msg, node)->charge)
        node = node->prev;
    while (node != &list->ends) {
        struct vbi_msg *msg = VBI_OWNER(node, struct vbi_msg, node);
        bool is_large = msg->type == VBI_ANNOUNCE;
        uint64_t cost = is_large ? VBI_MAX(msg->len, LARGE_INTAKE_MIN) : msg->charge;
        uint64_t len = msg->len;
        if (cost > engine->tuning.intake_bytes - engine->intake_used ||
            (is_large && !(msg = pull_in(conn, msg)))) {
            engine->intake_refused = VBI_MAX(len, 1);
            return false;
        }
        engine->intake_used += msg->intake = cost;
        msg->stream->consumed += msg->charge;
        msg->charge = 0;
        *moved = true;
        node = msg->node.next;
    }
    return true;
}

bool vbi_take_in_notes(struct vbi_conn *conn)
{
    bool moved = false;
    take_in_list(conn, &conn->notes, &moved);
    if (moved)
        vbi_conn_pump(conn);
    return moved;
}

bool vbi_take_in(struct vbi_engine *engine)
{
    bool any_moved = false;
    engine->intake_refused = 0;
    VBI_EACH_SAFE (conn, &engine->unread, struct vbi_conn, unread_node) {
        if (conn->is_paused)
            continue;
        bool moved = false;
        if (conn->state == VBI_ENDED ||
            (take_in_list(conn, &conn->notes, &moved) &&
             take_in_list(conn, &conn->streams[VBI_USER_STREAM].inbox, &moved)))
            vbi_unlist(&conn->unread_node);
        if (moved)
            vbi_conn_pump(conn);
        any_moved |= moved;
    }
    return any_moved;
}
