#include "protocol/eager.h"

#include "protocol/nearness.h"
#include "protocol/remote_access.h"

enum {
    CACHE_LINE = 64,
    PADDING_BYTES = CACHE_LINE - VBI_FRAME_HEAD - VBI_FRAGMENT_HEADER,
    PADDED_MIN = 4096,
};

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

int vbi_stream_send_tagged(struct vbi_stream *stream, enum vbi_frame_type type, uint64_t tag,
                           struct iovec header, struct vbi_span *span, size_t len)
{
    if (!vbi_window_has_room(stream, len))
        return VB_EAGAIN;
    uint8_t start[VBI_TAG_BYTES + 8 + VBI_KEYS_MAX_BYTES];
    assert(header.iov_len <= sizeof start - VBI_TAG_BYTES);
    vbi_store64(start, tag);
    if (header.iov_len)
        memcpy(start + VBI_TAG_BYTES, header.iov_base, header.iov_len);
    VBI_TRY(vbi_frame_send(
        stream->conn, &(struct vbi_frame_parts){.type = type | VBI_HAS_TAG,
                                                .header = {start, VBI_TAG_BYTES + header.iov_len},
                                                .span = span,
                                                .len = len,
                                                .open = &stream->works_open}));
    stream->charged += len + VBI_FRAME_CHARGE;
    return 0;
}

/* Long DATA frames carry whole cache lines, from the start of one, which every copy is faster for.
 */
static size_t padding_for(const struct vbi_op *op, enum vbi_frame_type type)
{
    const struct vbi_conn *conn = op->conn;
    bool pads = type == VBI_DATA && op->end - op->issued >= PADDED_MIN &&
                vbi_frame_max(conn) >= PADDED_MIN && !vbi_rail_is_on_host(conn->rails[0]) &&
                !conn->worker->bounces.pools[0][VBI_SMALL].is_stalled;
    return pads ? PADDING_BYTES : 0;
}

int vbi_fragments_send(struct vbi_op *op, enum vbi_frame_type type)
{
    struct vbi_conn *conn = op->conn;
    bool has_tag = type == VBI_FRAGMENT && op->flags & VB_TAGGED;
    uint8_t start[VBI_TAG_BYTES + VBI_FRAGMENT_HEADER + PADDING_BYTES] = {0};
    uint8_t *header = start + VBI_TAG_BYTES, *bytes;
    size_t padding = padding_for(op, type);
    size_t header_len = (has_tag ? VBI_TAG_BYTES : 0) + VBI_FRAGMENT_HEADER + padding;
    vbi_store64(start, op->tag);
    struct vbi_frame_parts parts = {
        .type = type | (has_tag ? VBI_HAS_TAG : op->stream << VBI_STREAM_SHIFT),
        .header = {has_tag ? start : header, header_len},
        .span = &op->span,
        .open = &vbi_op_stream(op)->works_open};
    uint32_t data_max = conn->rails[0]->link->data_max, frame_max = vbi_frame_max(conn);
    if (data_max && type == VBI_DATA)
        frame_max = VBI_MIN(frame_max, header_len + data_max);
    if (padding)
        frame_max -= (frame_max - header_len) % CACHE_LINE;
    bool takes_turns = type == VBI_DATA && !op->region && !vbi_rail_is_on_host(conn->rails[0]);
    bool is_far =
        op->is_on_device && vbi_op_far_cards(op) >> conn->rails[0]->link->device->index & 1;
    unsigned copies = 0;
    do {
        if (takes_turns && copies++ == VBI_BOUNCES_IN_CACHE && conn->in_flight.bounces)
            return vbi_conn_block(conn);
        uint64_t left = op->end - op->issued;
        size_t most = VBI_MIN(header_len + left, frame_max);
        /* Even a frame that lends its bytes needs a small bounce buffer for the header. */
        bool lends = op->region && left &&
                     (op->is_on_device || !conn->worker->bounces.pools[0][VBI_SMALL].is_stalled);
        size_t fit = lends ? 0 : vbi_work_fit(conn, most);
        parts.lender = lends ? op : NULL;
        parts.fetches = is_far && vbi_work_fit(conn, most) == most;
        parts.offset = op->issued;
        parts.len = lends ? vbi_span_run(&op->span, op->issued, most - header_len, &bytes)
                          : VBI_MAX(fit, header_len + !!left) - header_len;
        if (lends)
            parts.len = vbi_region_run(op->region, bytes, parts.len);
        vbi_store32(header, op->id);
        vbi_store64(header + 4, left | (uint64_t)padding << 8 * VBI_LENGTH_BYTES);
        VBI_TRY(vbi_frame_send(conn, &parts));
        op->issued += parts.len;
    } while (op->issued < op->end);
    return 0;
}

int vbi_fragment_read(const struct vbi_msg *frame, struct vbi_fragment *fragment)
{
    size_t skip = VBI_FRAGMENT_HEADER + frame->body[4 + VBI_LENGTH_BYTES];
    *fragment =
        (struct vbi_fragment){vbi_load32(frame->body), vbi_load64(frame->body + 4) << 8 >> 8,
                              frame->len - skip, frame->body + VBI_MIN(skip, frame->len)};
    return skip <= frame->len && fragment->len <= fragment->left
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
