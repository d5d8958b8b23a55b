/*
 * The fast path of the private stream, which carries collective calls. As in fast_path.h, these
 * functions decline at the least doubt.
 */
#pragma once

#include "protocol/counters.h"
#include "protocol/fast_path.h"

/* Send @head and then @bytes as one message, with no record of an operation. */
static VBI_ALWAYS_INLINE bool vbi_private_send(struct vbi_conn *conn, const uint8_t *head,
                                               size_t head_len, const void *bytes, size_t len)
{
    size_t total = head_len + len;
    bool is_inline = vbi_may_send_inline(conn, VBI_PRIVATE_STREAM, total);
    if (!is_inline && (total > VBI_INLINE_MAX || !conn->fast.direct_bytes))
        return vbi_send_copy(conn, VBI_PRIVATE_STREAM, (struct iovec){(void *)head, head_len},
                             bytes, len);
    uint8_t message[VBI_INLINE_MAX];
    memcpy(message, head, head_len);
    vbi_copy(message + head_len, bytes, len);
    return is_inline ? vbi_send_inline(conn, VBI_PRIVATE_STREAM, message, total, false) == 0
                     : vbi_send_direct(conn, VBI_PRIVATE_STREAM, message, total);
}

/* As vbi_receive_fast(), for a private stream on which no message or receive waits. */
static inline int64_t vbi_private_receive(struct vbi_conn *conn, void *body, size_t capacity)
{
    struct vbi_link *link = conn->fast.link;
    if (!link || !conn->worker->polls_to_full || !vbi_list_empty(&conn->in.early))
        return VBI_GOT_NOTHING_HERE;
    struct vbi_stream *stream = &conn->streams[VBI_PRIVATE_STREAM];
    const struct vbi_expected_frame frame = {.head = vbi_expected_head(conn) |
                                                     VBI_PRIVATE_STREAM << VBI_STREAM_SHIFT,
                                             .body = body,
                                             .capacity = capacity};
    conn->worker->polls_to_full--;
    int64_t len = link->transport->receive(link->lanes, &frame);
    if (len < 0)
        return len;
    vbi_conn_hear(conn, 0);
    vbi_count_frame(conn);
    vbi_count_arrival(stream, len + VBI_FRAME_CHARGE, len);
    stream->consumed += len + VBI_FRAME_CHARGE;
    vbi_credit_free(conn->rails[0]->credits);
    if (VBI_UNLIKELY(vbi_window_is_due(stream)))
        vbi_conn_schedule(conn);
    return len;
}
