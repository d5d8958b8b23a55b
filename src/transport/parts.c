#include "transport/parts.h"

#include "transport/inbox.h"
#include "transport/outbox.h"

enum {
    LEFT_BYTES = 4
};

size_t vbi_piece_len(const struct vbi_conn *conn, size_t len)
{
    const struct vbi_bounce_pool *pools = conn->engine->bounces.pools[0];
    size_t small = pools[0].buffer_bytes - VBI_FRAME_HEAD;
    if (VBI_LIKELY(!pools[len > small].is_stalled))
        return len;
    if (!pools[0].is_stalled)
        return small;
    const struct vbi_lane *lane = &conn->links[0]->lanes[0];
    if (lane->sq->inline_bytes <= VBI_FRAME_HEAD + LEFT_BYTES)
        return len;
    return VBI_MIN(len, VBI_MIN(lane->sq->inline_bytes - VBI_FRAME_HEAD, lane->capacity));
}

int vbi_parts_step(struct vbi_conn *conn, struct vbi_op *op)
{
    struct vbi_stream *stream = &conn->streams[op->stream];
    while (op->issued < op->len) {
        size_t left = op->len - op->issued;
        size_t len = vbi_piece_len(conn, VBI_MIN(LEFT_BYTES + left, vbi_frame_max(conn)));
        struct vbi_work *work;
        int rc = vbi_frame_begin(conn, VBI_PART + op->stream, len, &work);
        if (rc < 0)
            return rc;
        vbi_store32(vbi_frame_body(work), left);
        vbi_span_read(&op->span, op->issued, vbi_frame_body(work) + LEFT_BYTES, len - LEFT_BYTES);
        op->issued += len - LEFT_BYTES;
        vbi_frame_post(conn, work, &stream->works_open);
    }
    stream->charged += op->len + VBI_FRAME_CHARGE;
    vbi_op_finish(op, 0);
    return 0;
}

void vbi_parts_receive(struct vbi_stream *stream, const struct vbi_msg *frame)
{
    struct vbi_conn *conn = stream->conn;
    uint32_t left = frame->len > LEFT_BYTES ? vbi_load32(frame->body) : 0;
    uint64_t len = frame->len - LEFT_BYTES;
    if (vbi_stream_is_aborted(stream))
        return;
    if (!left || len > left || left > conn->engine->window_bytes ||
        (stream->partial && left != stream->partial_left)) {
        vbi_conn_violation(conn, "it sent parts that do not make a message");
        return;
    }
    if (!stream->partial)
        stream->partial = vbi_msg_create(&(struct vbi_msg){.type = VBI_MESSAGE, .len = left});
    struct vbi_msg *msg = stream->partial;
    if (!msg) {
        vbi_conn_end(conn, vbi_no_memory(), NULL);
        return;
    }
    memcpy(msg->body + msg->len - left, frame->body + LEFT_BYTES, len);
    stream->partial_left = left - len;
    if (stream->partial_left)
        return;
    stream->partial = NULL;
    msg->seq = frame->seq;
    vbi_inbox_add_slowly(stream, msg, msg->len + VBI_FRAME_CHARGE);
}
