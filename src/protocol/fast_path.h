/*
 * Messages that need no record of an operation, because nothing is queued before them.
 *
 * These functions never fail. At the least doubt they decline, and the general path, which knows
 * every error, takes over.
 */
#pragma once

#include "base/copy.h"
#include "protocol/eager.h"
#include "protocol/progress.h"
#include "protocol/short_frames.h"

/* Whether the first lane can take a frame with a body of @len now. */
static inline bool vbi_has_room_for(const struct vbi_conn *conn, unsigned stream_index, size_t len)
{
    const struct vbi_credits *credits = conn->rails[0]->credits;
    return credits->sent != credits->allowed &&
           vbi_window_has_room(&conn->streams[stream_index], len) &&
           vbi_link_has_room(conn->fast.link);
}

/* Count a message as sent, and write its frame. */
static VBI_ALWAYS_INLINE void vbi_write_inline(struct vbi_conn *conn, unsigned stream_index,
                                               uint8_t *frame, const void *bytes, size_t len)
{
    struct vbi_rail *rail = conn->rails[0];
    struct vbi_stream *stream = &conn->streams[stream_index];
    rail->credits[0].sent++;
    stream->sent_fast += len;
    stream->charged += len + VBI_FRAME_CHARGE;
    vbi_store32(frame, rail->tag | stream_index << VBI_STREAM_SHIFT | VBI_EAGER);
    vbi_store32(frame + 4, conn->next_seq++);
    vbi_copy(frame + VBI_FRAME_HEAD, bytes, len);
}

/* With no doorbell if @has_more. Returns 0. */
static VBI_ALWAYS_INLINE int vbi_post_inline(struct vbi_conn *conn, const uint8_t *frame,
                                             size_t len, bool has_more)
{
    struct vbi_link *link = conn->fast.link;
    if (has_more)
        vbi_worker_defer_doorbell(conn->worker);
    return (has_more ? link->transport->stage_inline
                     : link->transport->send_inline)(link->lanes, frame, VBI_FRAME_HEAD + len);
}

static inline bool vbi_may_send_short(const struct vbi_conn *conn, size_t len)
{
    return len - VBI_SHORT_MIN < conn->fast.short_lengths &&
           vbi_has_room_for(conn, VBI_USER_STREAM, len);
}

/* Send a message of the user's that vbi_may_send_short() allows. Returns 0. */
static VBI_ALWAYS_INLINE int vbi_send_short(struct vbi_conn *conn, const void *bytes, size_t len,
                                            bool has_more)
{
    if (!vbi_is_short(len))
        __builtin_unreachable();
    struct vbi_short_frames *shorts = &conn->rails[0]->shorts;
    uint64_t id = conn->fast.link->lanes[0].queue->posted;
    struct vbi_short_frame *slot = &shorts->slots[id & shorts->mask];
    slot->id = shorts->last_id = id;
    slot->body_len = len;
    vbi_write_inline(conn, VBI_USER_STREAM, slot->bytes, bytes, len);
    return vbi_post_inline(conn, slot->bytes, len, has_more);
}

static inline bool vbi_may_send_inline(const struct vbi_conn *conn, unsigned stream_index,
                                       size_t len)
{
    return len < conn->fast.inline_bytes && vbi_has_room_for(conn, stream_index, len) &&
           conn->worker->spare_works;
}

/* Send a message that vbi_may_send_inline() allows. Returns 0. */
static VBI_ALWAYS_INLINE int vbi_send_inline(struct vbi_conn *conn, unsigned stream_index,
                                             const void *bytes, size_t len, bool has_more)
{
    struct vbi_stream *stream = &conn->streams[stream_index];
    struct vbi_work *work = conn->worker->spare_works;
    conn->worker->spare_works = work->next;
    vbi_work_enqueue(work, conn->fast.link->lanes);
    stream->works_open++;
    work->conn = conn;
    work->open = &stream->works_open;
    work->len = VBI_FRAME_HEAD + len;
    vbi_write_inline(conn, stream_index, work->bytes, bytes, len);
    return vbi_post_inline(conn, work->bytes, len, has_more);
}

static VBI_ALWAYS_INLINE bool vbi_write_in_place(struct vbi_link *link, uint64_t head,
                                                 const void *bytes, size_t len)
{
    uint8_t *body = link->transport->reserve(link->lanes, head, VBI_FRAME_HEAD + len);
    if (VBI_UNLIKELY(!body))
        return false;
    if (len < VBI_COPY_LONG_BYTES)
        vbi_copy(body, bytes, len);
    else
        link->transport->fill(link->lanes, body, bytes, len);
    link->transport->commit(link->lanes, VBI_FRAME_HEAD + len);
    return true;
}

/* Write a message to the peer's own buffer, where the transport can do that. */
static VBI_ALWAYS_INLINE bool vbi_send_direct(struct vbi_conn *conn, unsigned stream_index,
                                              const void *bytes, size_t len)
{
    struct vbi_rail *rail = conn->rails[0];
    struct vbi_stream *stream = &conn->streams[stream_index];
    if (len >= conn->fast.direct_bytes || rail->credits[0].sent == rail->credits[0].allowed ||
        !vbi_window_has_room(stream, len))
        return false;
    struct vbi_link *link = rail->link;
    uint64_t head =
        (uint64_t)conn->next_seq << 32 | rail->tag | stream_index << VBI_STREAM_SHIFT | VBI_EAGER;
    if (!(vbi_is_short(len) ? link->transport->write_short(link->lanes, head, bytes, len)
                            : vbi_write_in_place(link, head, bytes, len)))
        return false;
    conn->next_seq++;
    rail->credits[0].sent++;
    stream->sent_fast += len;
    stream->charged += len + VBI_FRAME_CHARGE;
    return true;
}

/* Copy @header and then @bytes into one frame of any size, and send it. */
static inline bool vbi_send_copy(struct vbi_conn *conn, unsigned stream_index, struct iovec header,
                                 const void *bytes, size_t len)
{
    size_t total = header.iov_len + len;
    bool is_sent = conn->fast.link && len <= vbi_frame_max(conn) && total <= vbi_frame_max(conn) &&
                   total <= conn->terms.max_message && vbi_work_fit(conn, total) == total &&
                   vbi_stream_send(&conn->streams[stream_index], VBI_EAGER, header,
                                   &(struct vbi_span){.base = (uint8_t *)bytes}, len) == 0;
    if (is_sent)
        conn->streams[stream_index].sent += total;
    return is_sent;
}

/* Whether vbi_receive_fast() may be used. vbi_review_fast_receive() updates the answer. */
static inline bool vbi_may_receive_fast(const struct vbi_conn *conn)
{
    return conn->fast.is_clear && !conn->worker->owes_doorbell;
}

static inline void vbi_review_fast_receive(struct vbi_conn *conn)
{
    conn->fast.is_clear = conn->fast.link && vbi_conn_is_clear(conn);
}

/*
 * Poll for one frame. If it is the user's next message, on the first lane, copy it to @frame's body
 * and give its length; else give what the transport says. It holds no buffer or memory of ours, so
 * it needs no check against the credits or the window. It counts as a poll only once its credit is
 * returned, so a caller that waits must count its rounds.
 */
static VBI_ALWAYS_INLINE int64_t vbi_receive_fast(struct vbi_conn *conn,
                                                  struct vbi_expected_frame *frame)
{
    struct vbi_link *link = conn->fast.link;
    struct vbi_stream *stream = &conn->streams[VBI_USER_STREAM];
    frame->head = vbi_expected_head(conn);
    frame->capacity = VBI_MIN(frame->capacity, conn->max_message);
    int64_t len = link->transport->receive(link->lanes, frame);
    if (VBI_UNLIKELY(len < 0))
        return len;
    struct vbi_credits *credits = conn->rails[0]->credits;
    conn->in.next++;
    vbi_conn_hear(conn, 0);
    uint32_t charge = (uint32_t)len + VBI_FRAME_CHARGE;
    stream->arrived += charge;
    stream->consumed += charge;
    if (VBI_UNLIKELY(++credits->freed - credits->granted >= credits->batch ||
                     vbi_window_is_due(stream)))
        return vbi_conn_report(conn, len);
    return len;
}
