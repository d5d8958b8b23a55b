/*
 * Messages that go without asking the receiver, and the fragments of what cannot go in one frame.
 *
 * An eager message is fragmented if the peer takes longer ones than its buffers hold, and also
 * while bounce buffers are stalled. Peers that make no call can hold them all for as long as they
 * like, and this is how the others are served meanwhile.
 */
#pragma once

#include "protocol/message.h"
#include "protocol/work.h"

static inline uint32_t vbi_eager_max(const struct vbi_conn *conn)
{
    uint32_t asked = VBI_MIN(conn->rails[0]->link->max_eager, conn->terms.window / 2);
    return VBI_MAX(vbi_frame_max(conn), asked);
}

static inline bool vbi_window_has_room(const struct vbi_stream *stream, size_t len)
{
    return stream->allowed - stream->charged >= len + VBI_FRAME_CHARGE;
}

/*
 * Send VBI_EAGER, VBI_NOTIFY or VBI_RTS, and charge the stream's window for it. Like the next, it
 * gives VB_EAGAIN, with no text, if it must wait.
 */
int vbi_stream_send(struct vbi_stream *stream, enum vbi_frame_type type, struct iovec header,
                    struct vbi_span *span, size_t len);

/* The same with a tag before the rest. Only @len is charged, since the tag is not stored with it.
 */
int vbi_stream_send_tagged(struct vbi_stream *stream, enum vbi_frame_type type, uint64_t tag,
                           struct iovec header, struct vbi_span *span, size_t len);

/* Whether a body of @len can go in one frame now. */
static inline bool vbi_fits_one_frame(const struct vbi_conn *conn, size_t len)
{
    return len <= vbi_frame_max(conn) && vbi_work_fit(conn, len) == len;
}

/* Send @op's bytes from `issued` to `end` in one or more frames of @type. */
int vbi_fragments_send(struct vbi_op *op, enum vbi_frame_type type);

struct vbi_fragment {
    uint32_t id;
    uint64_t left, len;
    const uint8_t *bytes;
};

/* Read VBI_FRAGMENT or VBI_DATA. */
int vbi_fragment_read(const struct vbi_msg *frame, struct vbi_fragment *fragment);

/* Add a VBI_FRAGMENT to its message. *@whole is that message if it is now complete, else NULL. */
int vbi_eager_reassemble(const struct vbi_msg *frame, struct vbi_msg **whole);
