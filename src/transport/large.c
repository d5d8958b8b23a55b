#include "transport/large.h"

#include "transport/outbox.h"
#include "transport/parts.h"
#include "transport/rma.h"

#include <stdlib.h>
#include <verbena/transfer.h>

enum {
    LENGTH_BYTES = 8,
    ADDRESS_BYTES = 8,
    RKEY_BYTES = 4
};

int vbi_announce_step(struct vbi_conn *conn, struct vbi_op *op)
{
    struct vbi_stream *stream = &conn->streams[op->stream];
    if (!vbi_window_has_room(stream, 0))
        return VB_EAGAIN;
    unsigned cards = conn->engine->domain->device_count;
    size_t len = LENGTH_BYTES + ADDRESS_BYTES + RKEY_BYTES * cards;
    const struct vbi_region *region = NULL;
    if (vbi_wants_zero_copy(conn, op) && len <= vbi_frame_max(conn))
        region = vbi_mem_allowing(op->mem, IBV_ACCESS_REMOTE_READ);
    struct vbi_work *work;
    int rc = vbi_frame_begin(conn, VBI_ANNOUNCE + op->stream, region ? len : LENGTH_BYTES, &work);
    if (rc < 0)
        return rc;

    struct vbi_writer out = vbi_writer(vbi_frame_body(work), len);
    vbi_put_number(&out, op->len, LENGTH_BYTES);
    if (region)
        vbi_put_number(&out, (uintptr_t)op->span.base, ADDRESS_BYTES);
    for (unsigned i = 0; region && i < cards; i++)
        vbi_put_number(&out, region->mrs[i]->rkey, RKEY_BYTES);
    op->id = conn->next_out;
    stream->charged += VBI_FRAME_CHARGE;
    stream->large_open++;
    vbi_unlist(&op->node);
    vbi_append(&conn->announced, &op->node);
    vbi_frame_post(conn, work, &stream->works_open);
    return 0;
}

static void finish_send(struct vbi_conn *conn, struct vbi_op *op, int status)
{
    conn->streams[op->stream].large_open--;
    conn->pump_again = true; /* A flush may have waited for it. */
    if (status)
        vbi_op_refuse(op, status);
    else
        vbi_op_finish(op, 0);
}

int vbi_push_step(struct vbi_conn *conn, struct vbi_op *op)
{
    while (op->issued < op->len) {
        size_t len = vbi_piece_len(conn, VBI_MIN(op->len - op->issued, vbi_frame_max(conn)));
        struct vbi_work *work;
        int rc = vbi_frame_begin(conn, VBI_DATA, len, &work);
        if (rc < 0)
            return rc;
        vbi_span_read(&op->span, op->issued, vbi_frame_body(work), len);
        op->issued += len;
        vbi_frame_post(conn, work, &conn->streams[op->stream].works_open);
    }
    finish_send(conn, op, 0);
    return 0;
}

void vbi_large_on_answer(struct vbi_conn *conn, const struct vbi_msg *frame)
{
    struct vbi_op *op = frame->len == 4 ? VBI_FIRST(&conn->announced, struct vbi_op, node) : NULL;
    while (op && op->id != vbi_load32(frame->body))
        op = VBI_NEXT(&conn->announced, op, struct vbi_op, node);
    if (!op) {
        vbi_conn_violation(conn, "it answered a message that was not announced");
    } else if (frame->type == VBI_PULL) {
        vbi_unlist(&op->node);
        vbi_append(&conn->pushing, &op->node);
    } else if (frame->type == VBI_TAKEN) {
        finish_send(conn, op, 0);
    } else {
        conn->undelivered++;
        finish_send(
            conn, op,
            vbi_fail(VB_ECLOSED, "closed", "%s closed before it received the message", conn->peer));
    }
}

struct vbi_msg *vbi_announcement_read(struct vbi_conn *conn, const struct vbi_msg *frame)
{
    struct vbi_reader in = vbi_reader(frame->body, frame->len);
    struct vbi_announcement parsed = {.msg = {.type = VBI_ANNOUNCE, .seq = frame->seq}};
    parsed.msg.len = vbi_get_number(&in, LENGTH_BYTES);
    if (in.at < in.end)
        parsed.remote.address = vbi_get_number(&in, ADDRESS_BYTES);
    while (in.at < in.end && !in.bad && parsed.remote.card_count < VBI_DEVICES_MAX)
        parsed.remote.rkeys[parsed.remote.card_count++] = vbi_get_number(&in, RKEY_BYTES);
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
    if (remote->card_count && remote->card_count == conn->peer_card_count)
        op->region = vbi_landing_region(conn, op);
    if (!op->region) {
        answer_with(op, VBI_PULL);
        return;
    }
    op->remote = *remote;
    vbi_append(&conn->fetching, &op->node);
}

int vbi_large_answer(struct vbi_conn *conn, const struct vbi_msg *announced, struct vbi_msg *into)
{
    struct vbi_op *op = malloc(sizeof *op);
    if (!op)
        return vbi_no_memory();
    vbi_op_init(op, VBI_OP_RECV);
    op->conn = conn;
    op->is_helper = true;
    op->id = announced->seq;
    op->len = announced->len;
    op->loan = into;
    op->span.base = into ? into->body : NULL;
    answer_with(op, into ? VBI_PULL : VBI_DECLINED);
    return 0;
}

int vbi_answer_step(struct vbi_conn *conn, struct vbi_op *op)
{
    int rc = vbi_send_answer(conn, op->answer, op->id);
    if (rc < 0)
        return rc;
    if (op->answer == VBI_PULL) {
        vbi_unlist(&op->node);
        vbi_append(&conn->filling, &op->node);
    } else {
        vbi_op_finish(op, op->answer == VBI_TAKEN ? 0 : VB_ECANCELED);
    }
    return 0;
}

void vbi_large_on_data(struct vbi_conn *conn, const struct vbi_msg *frame)
{
    if (conn->is_closing)
        return;
    struct vbi_op *op = VBI_FIRST(&conn->filling, struct vbi_op, node);
    if (!op || frame->len > op->len - op->issued) {
        vbi_conn_violation(conn, "it sent data that was not asked for");
        return;
    }
    vbi_span_write(&op->span, op->issued, frame->body, frame->len);
    op->issued += frame->len;
    if (op->issued == op->len)
        vbi_op_finish(op, 0);
}
