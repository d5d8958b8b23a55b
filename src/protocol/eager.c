#include "protocol/eager.h"

int vbi_stream_send(struct vbi_stream *stream, enum vbi_frame_type type, struct iovec header,
                    struct vbi_span *span, size_t len)
{
    size_t charged = type == VBI_EAGER ? header.iov_len + len : 0;
    if (!vbi_window_has_room(stream, charged))
        return VB_EAGAIN;
    struct vbi_frame_parts parts = {.type = type | (stream - stream->conn->streams)
                                                       << VBI_STREAM_SHIFT,
                                    .header = header,
                                    .span = span,
                                    .len = len,
                                    .open = &stream->works_open};
    int rc = vbi_frame_send(stream->conn, &parts);
    stream->charged += rc < 0 ? 0 : charged + VBI_FRAME_CHARGE;
    return rc;
}

int vbi_fragments_send(struct vbi_op *op, enum vbi_frame_type type)
{
    struct vbi_conn *conn = op->conn;
    uint8_t header[VBI_FRAGMENT_HEADER], *bytes;
    struct vbi_frame_parts parts = {.type = type | op->stream << VBI_STREAM_SHIFT,
                                    .header = {header, sizeof header},
                                    .span = &op->span,
                                    .open = &vbi_op_stream(op)->works_open};
    uint32_t data_max = conn->rails[0]->link->data_max, frame_max = vbi_frame_max(conn);
    if (data_max && type == VBI_DATA)
        frame_max = VBI_MIN(frame_max, sizeof header + data_max);
    do {
        uint64_t left = op->end - op->issued;
        size_t most = VBI_MIN(sizeof header + left, frame_max);
        /* Even a frame that lends its bytes needs a small bounce buffer for the header. */
        bool lends = op->region && left && !conn->worker->bounces.pools[0][VBI_SMALL].is_stalled;
        parts.lender = lends ? op : NULL;
        parts.offset = op->issued;
        parts.len = lends ? vbi_span_run(&op->span, op->issued, most - sizeof header, &bytes)
                          : vbi_work_fit(conn, most) - sizeof header;
        if (lends)
            parts.len = vbi_region_run(op->region, bytes, parts.len);
        vbi_store32(header, op->id);
        vbi_store64(header + 4, left);
        VBI_TRY(vbi_frame_send(conn, &parts));
        op->issued += parts.len;
    } while (op->issued < op->end);
    return 0;
}

int vbi_fragment_read(const struct vbi_msg *frame, struct vbi_fragment *fragment)
{
    *fragment =
        (struct vbi_fragment){vbi_load32(frame->body), vbi_load64(frame->body + 4),
                              frame->len - VBI_FRAGMENT_HEADER, frame->body + VBI_FRAGMENT_HEADER};
    return fragment->len <= fragment->left
               ? 0
               : vbi_violation(frame->stream->conn, "it sent a fragment that overruns its message");
}

int vbi_eager_reassemble(const struct vbi_msg *frame, struct vbi_msg **whole)
{
    struct vbi_stream *stream = frame->stream;
    struct vbi_fragment fragment;
    *whole = NULL;
    VBI_TRY(vbi_fragment_read(frame, &fragment));
    if (vbi_stream_is_aborted(stream))
        return 0;
    if (!fragment.len || fragment.left > stream->window ||
        (stream->partial && fragment.left != stream->partial_left))
        return vbi_violation(stream->conn, "it sent fragments that do not make a message");
    if (!stream->partial)
        stream->partial = vbi_msg_create_reusable(
            &(struct vbi_msg){.type = VBI_EAGER, .len = fragment.left, .stream = stream});
    struct vbi_msg *msg = stream->partial;
    if (!msg)
        return vbi_no_memory();
    memcpy(msg->body + msg->len - fragment.left, fragment.bytes, fragment.len);
    msg->seq = frame->seq;
    stream->partial_left = fragment.left - fragment.len;
    if (!stream->partial_left) {
        stream->partial = NULL;
        *whole = msg;
    }
    return 0;
}
