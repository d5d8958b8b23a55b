#include "transport/large.h"

#include "transport/outbox.h"
#include "transport/parts.h"
#include "transport/remote_access.h"
#include "transport/resend.h"
#include "transport/rma.h"

#include <stdlib.h>
#include <verbena/transfer.h>

enum {
    LENGTH_BYTES = 8,
    ADDRESS_BYTES = 8,
    KEY_BYTES = 8, /* a link and an rkey */
    ANSWER_BYTES = 4
};
_Static_assert(VBI_COUNT((struct vbi_remote){0}.by_link) == VBI_RAILS_MAX, "a key for each rail");

/* As many as fit a frame of the first lane, where the main link's bind is. */
static unsigned keys_max(const struct vbi_conn *conn)
{
    return (conn->links[0]->lanes[0].capacity - LENGTH_BYTES - ADDRESS_BYTES) / KEY_BYTES;
}

static void write_announcement(const struct vbi_conn *conn, const struct vbi_op *op,
                               struct vbi_writer *out)
{
    uint32_t rkey;
    vbi_put_number(out, op->len, LENGTH_BYTES);
    if (!vbi_access_key(op, conn->links[0], &rkey))
        return;
    vbi_put_number(out, (uintptr_t)op->span.base, ADDRESS_BYTES);
    for (unsigned i = 0; i < VBI_MIN(conn->link_count, keys_max(conn)); i++) {
        if (vbi_access_key(op, conn->links[i], &rkey)) {
            VBI_PUT(out, conn->links[i]->peer.id);
            VBI_PUT(out, rkey);
        }
    }
}

int vbi_announce_step(struct vbi_conn *conn, struct vbi_op *op)
{
    struct vbi_stream *stream = &conn->streams[op->stream];
    if (!vbi_window_has_room(stream, 0))
        return VB_EAGAIN;
    int rc = vbi_wants_zero_copy(conn, op) ? vbi_access_open(conn, op, keys_max(conn)) : 0;
    if (rc < 0)
        return rc;
    uint8_t body[LENGTH_BYTES + ADDRESS_BYTES + KEY_BYTES * VBI_RAILS_MAX];
    struct vbi_writer out = vbi_writer(body, sizeof body);
    write_announcement(conn, op, &out);
    struct vbi_work *work;
    rc = vbi_frame_begin(conn, VBI_ANNOUNCE + op->stream, out.at - body, &work);
    if (rc < 0)
        return rc;
    memcpy(vbi_frame_body(work), body, out.at - body);
    op->id = conn->next_out;
    stream->charged += VBI_FRAME_CHARGE;
    stream->large_open++;
    vbi_unlist(&op->node);
    vbi_append(&conn->announced, &op->node);
    vbi_frame_post(conn, work, &stream->works_open);
    return 0;
}

/* It finishes once the peer can no longer read it. */
static void succeed(struct vbi_conn *conn, struct vbi_op *op)
{
    op->answer = VBI_TAKEN;
    vbi_unlist(&op->node);
    vbi_append(&conn->withdrawing, &op->node);
}

int vbi_withdraw_step(struct vbi_conn *conn, struct vbi_op *op)
{
    int rc = vbi_access_invalidate(conn, op);
    if (rc < 0)
        return rc;
    conn->streams[op->stream].large_open--;
    conn->pump_again = true; /* A flush may have waited for it. */
    return vbi_op_await_works(op);
}

int vbi_push_step(struct vbi_conn *conn, struct vbi_op *op)
{
    while (op->issued < op->len) {
        size_t len = vbi_piece_len(conn, VBI_MIN(op->len - op->issued, vbi_frame_max(conn)));
        struct vbi_work *work;
        int rc = vbi_frame_begin(conn, VBI_DATA + op->stream, len, &work);
        if (rc < 0)
            return rc;
        vbi_span_read(&op->span, op->issued, vbi_frame_body(work), len);
        op->issued += len;
        vbi_frame_post(conn, work, &conn->streams[op->stream].works_open);
    }
    succeed(conn, op);
    return 0;
}

void vbi_large_on_answer(struct vbi_conn *conn, const struct vbi_msg *frame)
{
    struct vbi_op *op =
        frame->len == ANSWER_BYTES ? VBI_FIRST(&conn->announced, struct vbi_op, node) : NULL;
    while (op && op->id != vbi_load32(frame->body))
        op = VBI_NEXT(&conn->announced, op, struct vbi_op, node);
    if (!op) {
        /* The answer may have crossed VBI_ABORT, or have come after a recall. */
        if (!conn->abort.code && !conn->streams[VBI_PRIVATE_STREAM].has_recalled)
            vbi_conn_violation(conn, "it answered a message that was not announced");
    } else if (frame->type == VBI_PULL) {
        vbi_unlist(&op->node);
        vbi_append(&conn->pushing, &op->node);
    } else if (frame->type == VBI_TAKEN) {
        succeed(conn, op);
    } else {
        conn->undelivered++;
        conn->streams[op->stream].large_open--;
        vbi_op_refuse(op, vbi_fail(VB_ECLOSED, "closed", "%s closed before it received the message",
                                   conn->peer));
    }
}

bool vbi_large_recall(struct vbi_op *op)
{
    struct vbi_stream *stream = &op->conn->streams[op->stream];
    vbi_resend_drop_op(op);
    if (op->works)
        return false;
    stream->has_recalled = true;
    stream->large_open -= op->kind == VBI_OP_SEND;
    vbi_op_finish(op, VB_ECANCELED); /* That revokes its keys. */
    return true;
}

struct vbi_msg *vbi_announcement_read(struct vbi_conn *conn, const struct vbi_msg *frame)
{
    struct vbi_reader in = vbi_reader(frame->body, frame->len);
    struct vbi_announcement parsed = {.msg = {.type = VBI_ANNOUNCE, .seq = frame->seq}};
    parsed.msg.len = vbi_get_number(&in, LENGTH_BYTES);
    if (in.at < in.end)
        parsed.remote.address = vbi_get_number(&in, ADDRESS_BYTES);
    while (in.at < in.end && !in.bad && parsed.remote.key_count < VBI_RAILS_MAX) {
        struct vbi_link_key *key = &parsed.remote.by_link[parsed.remote.key_count++];
        VBI_GET(&in, key->link);
        VBI_GET(&in, key->rkey);
    }
    if (in.bad || !parsed.msg.len || parsed.msg.len > VB_MESSAGE_MAX) {
        vbi_conn_violation(conn, "it announced a message of an impossible size");
        return NULL;
    }
    struct vbi_announcement *announcement = malloc(sizeof *announcement);
    if (!announcement) {
        vbi_conn_end(conn, vbi_no_memory(), NULL);
        return NULL;
    }
    *announcement = parsed;
    return &announcement->msg;
}

static void answer_with(struct vbi_op *op, unsigned type)
{
    op->answer = type;
    vbi_append(&op->conn->answering, &op->node);
}

void vbi_large_receive(struct vbi_op *op, const struct vbi_msg *announced)
{
    const struct vbi_remote *remote = &((const struct vbi_announcement *)announced)->remote;
    struct vbi_conn *conn = op->conn;
    op->id = announced->seq;
    op->len = announced->len;
    op->is_matched = true;
    vbi_unlist(&op->node);
    if (!remote->key_count || !op->mem) {
        answer_with(op, VBI_PULL);
        return;
    }
    op->remote = *remote;
    vbi_append(&conn->fetching, &op->node);
}

int vbi_fetch_step(struct vbi_conn *conn, struct vbi_op *op)
{
    uint32_t rkey;
    bool has_key = vbi_op_rkey(op, conn->links[0], &rkey);
    if (has_key && !op->is_prepared)
        vbi_access_choose_sink(conn, op);
    if (has_key && op->region)
        return vbi_read_step(conn, op);
    vbi_access_revoke(op);
    op->issued = 0;
    vbi_unlist(&op->node);
    answer_with(op, conn->is_closing ? VBI_DECLINED : VBI_PULL);
    conn->pump_again = true;
    return 0;
}

int vbi_large_answer(struct vbi_conn *conn, const struct vbi_msg *announced, struct vbi_msg *into)
{
    struct vbi_op *op = malloc(sizeof *op);
    if (!op)
        return vbi_no_memory();
    vbi_op_init(op, VBI_OP_RECV);
    op->conn = conn;
    op->is_helper = true;
    op->stream = announced->stream - conn->streams;
    op->id = announced->seq;
    op->len = announced->len;
    op->loan = into;
    op->span.base = into ? into->body : NULL;
    answer_with(op, into ? VBI_PULL : VBI_DECLINED);
    return 0;
}

int vbi_answer_step(struct vbi_conn *conn, struct vbi_op *op)
{
    uint8_t body[ANSWER_BYTES];
    vbi_store32(body, op->id);
    int rc = vbi_send_control(conn, op->answer, body, sizeof body);
    if (rc < 0)
        return rc;
    if (op->answer == VBI_PULL) {
        vbi_unlist(&op->node);
        vbi_append(&conn->streams[op->stream].filling, &op->node);
    } else {
        vbi_op_finish(op, op->answer == VBI_TAKEN ? 0 : VB_ECANCELED);
    }
    return 0;
}

void vbi_large_on_data(struct vbi_stream *stream, const struct vbi_msg *frame)
{
    struct vbi_conn *conn = stream->conn;
    if (conn->is_closing || stream->has_recalled || vbi_stream_is_aborted(stream))
        return;
    struct vbi_op *op = VBI_FIRST(&stream->filling, struct vbi_op, node);
    if (!op || frame->len > op->len - op->issued) {
        vbi_conn_violation(conn, "it sent data that was not asked for");
        return;
    }
    vbi_span_write(&op->span, op->issued, frame->body, frame->len);
    op->issued += frame->len;
    if (op->issued == op->len)
        vbi_op_finish(op, 0);
}
