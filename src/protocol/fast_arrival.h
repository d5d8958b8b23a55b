/*
 * A message that arrives during a vb_poll() and becomes its event at once, without being queued.
 * Its bytes count as those of a fast receive do; see counters.h.
 */
#pragma once

#include "protocol/event.h"
#include "protocol/loans.h"
#include "protocol/message.h"
#include "protocol/op_pool.h"
#include "protocol/outcome.h"

/* Give the next place in the array to @conn, whose endpoint is lent with it. */
static VBI_ALWAYS_INLINE vb_event *vbi_arrival_event(struct vbi_conn *conn, uint32_t kind,
                                                     uint64_t len)
{
    struct vbi_worker *worker = conn->worker;
    vb_event *event = worker->sink.next++;
    vbi_event_begin(event, conn, kind);
    event->len = len;
    conn->in.next++;
    conn->streams[VBI_USER_STREAM].arrived += len + VBI_FRAME_CHARGE;
    vbi_conn_hear(conn, 0);
    return event;
}

/* The message holds no buffer or memory of ours, so it needs no check of credits or window. */
static VBI_ALWAYS_INLINE void vbi_finish_receive(struct vbi_op *op, struct vbi_credits *credits,
                                                 struct vbi_frame *frame, uint64_t len)
{
    struct vbi_conn *conn = op->conn;
    struct vbi_stream *stream = &conn->streams[VBI_USER_STREAM];
    vbi_copy(op->span.base, frame->bytes + VBI_FRAME_HEAD, len);
    vbi_arrival_event(conn, VB_EV_DONE, len)->user = op->user;
    vbi_remove_first(&stream->expected);
    vbi_op_drop_buffer(conn->worker, op);
    if (op->mem) {
        op->mem->users--;
        op->mem = NULL;
    }
    vbi_op_pool_put(conn->worker, op);
    conn->events.async_open[VBI_OPEN_RECEIVES]--;
    conn->refs--; /* The loan of its endpoint has another. */
    stream->consumed += len + VBI_FRAME_CHARGE;
    if (VBI_UNLIKELY(vbi_window_is_due(stream)))
        vbi_conn_schedule(conn);
    if (VBI_UNLIKELY(++credits->freed - credits->granted >= credits->batch))
        vbi_conn_owe(conn, VBI_CREDIT);
    vbi_frame_return(frame);
}

static VBI_NEVER_INLINE void vbi_finish_long_receive(struct vbi_op *op, struct vbi_credits *credits,
                                                     struct vbi_frame *frame, uint64_t len)
{
    vbi_finish_receive(op, credits, frame, len);
}

static inline bool vbi_may_lend(const struct vbi_stream *stream, const struct vbi_credits *credits,
                                const struct vbi_frame *frame, uint64_t len)
{
    return credits->held < credits->held_max &&
           credits->held + credits->freed - credits->granted < credits->buffers &&
           frame->buffers->held <= frame->buffers->held_max &&
           stream->arrived + (uint32_t)len + VBI_FRAME_CHARGE - stream->reported <=
               stream->watermark;
}

static VBI_ALWAYS_INLINE void vbi_lend_frame(struct vbi_conn *conn, struct vbi_credits *credits,
                                             struct vbi_frame *frame, uint64_t len)
{
    struct vbi_msg *msg = (struct vbi_msg *)(frame + 1);
    msg->body = frame->bytes + VBI_FRAME_HEAD;
    msg->len = len;
    msg->frame = frame;
    msg->credits = credits;
    msg->stream = &conn->streams[VBI_USER_STREAM];
    msg->charge = len + VBI_FRAME_CHARGE;
    msg->loans = 1;
    msg->type = VBI_EAGER;
    vbi_arrival_event(conn, VB_EV_MESSAGE, len)->data = msg->body;
    credits->held++;
    conn->refs++;
    vbi_append(&conn->worker->loans.current->lent, &msg->node);
    vbi_append_once(&conn->worker->unread, &conn->intake.node);
}

/* Whether @frame was the user's next message, and has become an event. */
static VBI_ALWAYS_INLINE bool vbi_report_arrival(struct vbi_lane *lane, struct vbi_frame *frame)
{
    struct vbi_conn *conn = lane->link->owner;
    struct vbi_credits *credits = lane->owner;
    const struct vbi_stream *stream = &conn->streams[VBI_USER_STREAM];
    uint64_t len = frame->len - VBI_FRAME_HEAD;
    /* The event of a send comes before the reply to it, so none may be open. */
    if (conn->worker->sink.next == conn->worker->sink.end || !conn->events.is_plain ||
        conn->events.async_open[VBI_OPEN_OTHERS] || lane->link != conn->fast.link ||
        vbi_load64(frame->bytes) != vbi_expected_head(conn) || len > conn->max_message ||
        !vbi_loans_lend_conn(&conn->worker->loans, conn))
        return false;
    if (vbi_list_empty(&stream->expected)) {
        if (conn->events.is_paused || !vbi_may_lend(stream, credits, frame, len))
            return false;
        vbi_lend_frame(conn, credits, frame, len);
        return true;
    }
    struct vbi_op *op = VBI_OWNER(stream->expected.ends.next, struct vbi_op, node);
    if (!op->is_pooled || len > op->len || vbi_listed(&op->index_node))
        return false;
    if (vbi_is_short(len))
        vbi_finish_receive(op, credits, frame, len);
    else
        vbi_finish_long_receive(op, credits, frame, len);
    return true;
}
