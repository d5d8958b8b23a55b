/*
 * Messages that need no record of an operation, because nothing is queued before them.
 *
 * These functions never fail. At the least doubt they decline, and the general way, which knows
 * every error, takes over.
 */
#ifndef VBI_DIRECT_H
#define VBI_DIRECT_H

#include "base/copy.h"
#include "transport/inbox.h"
#include "transport/outbox.h"
#include "transport/receive.h"

/* Send a message that the card takes inline: @len is below conn->fast_bytes. */
static VBI_ALWAYS_INLINE bool vbi_send_short(struct vbi_conn *conn, unsigned stream_index,
                                             const void *bytes, size_t len)
{
    struct vbi_link *link = conn->links[0];
    struct vbi_lane *lane = &link->lanes[0];
    struct vbi_stream *stream = &conn->streams[stream_index];
    struct vbi_work *work = conn->engine->spare_works;
    if (VBI_UNLIKELY(lane->sent == lane->allowed || !vbi_window_has_room(stream, len) ||
                     !vbi_sq_has_room(lane->sq) || !work))
        return false;
    conn->engine->spare_works = work->next;
    lane->sent++;
    stream->charged += len + VBI_FRAME_CHARGE;
    stream->works_open++;
    work->conn = conn;
    work->open = &stream->works_open;
    work->order = ++conn->next_order;
    work->kind = VBI_WORK_FRAME;
    work->attempts = 0;
    work->sge.addr = (uintptr_t)work->bytes;
    work->sge.length = VBI_FRAME_HEAD + len;
    work->wr.opcode = IBV_WR_SEND;
    work->wr.send_flags = IBV_SEND_INLINE;
    vbi_store32(work->bytes, link->peer_tag | (VBI_MESSAGE + stream_index));
    vbi_store32(work->bytes + 4, conn->next_out++);
    vbi_copy(work->bytes + VBI_FRAME_HEAD, bytes, len);
    vbi_lane_post(lane, work, false);
    return true;
}

/* Copy @head and then @bytes into one frame of any size, and send it. */
bool vbi_send_copy(struct vbi_conn *conn, unsigned stream_index, struct iovec head,
                   const void *bytes, size_t len);

/* Whether a receive that no other waits before may use vbi_receive_direct(). */
static inline bool vbi_may_receive_direct(const struct vbi_conn *conn)
{
    const struct vbi_engine *engine = conn->engine;
    return vbi_list_empty(&conn->streams[VBI_USER_STREAM].inbox) && conn->fast_bytes &&
           engine->polls_to_full && vbi_list_empty(&engine->unrung) &&
           vbi_list_empty(&conn->reordered);
}

enum vbi_direct_result {
    VBI_DIRECT_NOTHING,
    VBI_DIRECT_OTHER, /* a completion went the general way */
    VBI_DIRECT_RECEIVED
};

/*
 * Poll for one completion. If it is the user's next message, on the first lane, and passes every
 * check of receive.c and inbox.h, copy it to @buf without queueing it.
 */
static VBI_ALWAYS_INLINE enum vbi_direct_result vbi_receive_direct(struct vbi_conn *conn, void *buf,
                                                                   size_t capacity, size_t *len_out)
{
    struct vbi_link *link = conn->links[0];
    struct vbi_stream *stream = &conn->streams[VBI_USER_STREAM];
    struct ibv_wc wc;
    conn->engine->polls_to_full--;
    int count = ibv_poll_cq(link->cq->cq, 1, &wc);
    if (count <= 0) {
        if (VBI_UNLIKELY(count))
            vbi_conns_hear_poll_failure(conn->engine, link->cq);
        return VBI_DIRECT_NOTHING;
    }

    struct vbi_msg *frame = (struct vbi_msg *)(uintptr_t)wc.wr_id;
    struct vbi_lane *lane = &link->lanes[0];
    uint64_t len = wc.byte_len - (uint64_t)VBI_FRAME_HEAD;
    uint32_t charge = (uint32_t)len + VBI_FRAME_CHARGE;
    uint64_t head = (uint64_t)conn->next_in << 32 | link->id << 8 | VBI_MESSAGE;
    if (VBI_UNLIKELY(wc.status != IBV_WC_SUCCESS || len > conn->max_message || len > capacity ||
                     frame->rq != lane->rq || lane->qpn != wc.qp_num ||
                     vbi_load64(frame->body - VBI_FRAME_HEAD) != head ||
                     lane->received - lane->granted >= lane->credits ||
                     !vbi_window_admits(stream, charge))) {
        vbi_receives_complete(conn->engine, &wc, 1);
        vbi_engine_settle(conn->engine);
        return VBI_DIRECT_OTHER;
    }
    conn->next_in++;
    lane->received++;
    stream->arrived += charge;
    stream->consumed += charge;
    if (len_out)
        *len_out = len;
    vbi_copy(buf, frame->body, len);
    vbi_rq_return(lane->rq, frame);
    vbi_lane_credit_one(lane);
    if (VBI_UNLIKELY(vbi_window_is_due(stream)))
        vbi_conn_pump(conn);
    return VBI_DIRECT_RECEIVED;
}

#endif
