/* Messages between their arrival and their consumption, and the credits that they hold. */
#ifndef VBI_INBOX_H
#define VBI_INBOX_H

#include "transport/intake.h"

#include <stdlib.h>

/* The slow halves of the functions below. */
void vbi_lane_return_credits(struct vbi_lane *lane);
void vbi_inbox_add_slowly(struct vbi_stream *stream, struct vbi_msg *msg, uint32_t charge);

static inline void vbi_lane_credit_one(struct vbi_lane *lane)
{
    if (VBI_UNLIKELY(++lane->freed - lane->granted >= lane->win))
        vbi_lane_return_credits(lane);
}

static inline void vbi_lane_free_one(struct vbi_lane *lane)
{
    lane->held--;
    vbi_lane_credit_one(lane);
}

/* Give back a message's buffer and credit. */
static inline void vbi_msg_free(struct vbi_msg *msg)
{
    struct vbi_lane *lane = msg->lane;
    if (VBI_LIKELY(msg->rq)) {
        msg->rq->held--;
        vbi_rq_return(msg->rq, msg);
    } else {
        free(msg);
    }
    if (VBI_LIKELY(lane))
        vbi_lane_free_one(lane);
}

static inline bool vbi_window_is_due(const struct vbi_stream *stream)
{
    return stream->consumed - stream->reported >= stream->window / 4;
}

/* Whether the peer was allowed to send a further @charge. */
static inline bool vbi_window_admits(const struct vbi_stream *stream, uint32_t charge)
{
    return stream->arrived + charge - stream->reported <= stream->window;
}

/* The program is done with a message, which is in no list. */
static inline void vbi_msg_consume(struct vbi_msg *msg)
{
    struct vbi_stream *stream = msg->stream;
    stream->consumed += msg->charge;
    if (VBI_UNLIKELY(!msg->charge))
        vbi_intake_release(stream->conn, msg->intake);
    vbi_msg_free(msg);
    if (VBI_UNLIKELY(vbi_window_is_due(stream)))
        vbi_conn_pump(stream->conn);
}

/* Queue a whole message that has had its turn. */
static inline void vbi_inbox_add(struct vbi_stream *stream, struct vbi_msg *msg)
{
    struct vbi_conn *conn = stream->conn;
    struct vbi_engine *engine = conn->engine;
    uint32_t charge = (uint32_t)msg->len + VBI_FRAME_CHARGE;
    if (VBI_UNLIKELY(!msg->rq || msg->lane->held > msg->lane->held_max ||
                     msg->rq->held > msg->rq->held_max || !vbi_list_empty(&stream->receives) ||
                     conn->is_closing || conn->abort.code || msg->len > conn->max_message ||
                     !vbi_window_admits(stream, charge))) {
        vbi_inbox_add_slowly(stream, msg, charge);
        return;
    }
    msg->stream = stream;
    stream->arrived += msg->charge = charge;
    vbi_append(&stream->inbox, &msg->node);
    vbi_append_once(&engine->ready, &conn->ready_node);
    vbi_append_once(&engine->unread, &conn->intake.node);
}

void vbi_inbox_add_note(struct vbi_conn *conn, struct vbi_msg *frame);

/* Whether the bytes of @msg are here. If not, it is announced, or being filled. */
static inline bool vbi_msg_is_whole(const struct vbi_msg *msg)
{
    return msg->type < VBI_ANNOUNCE;
}

/* A message on the heap, with the length, number and type of @like. NULL if memory ran out. */
struct vbi_msg *vbi_msg_create(const struct vbi_msg *like);

/* Move a frame to the heap. NULL if memory ran out, which ends the connection and frees @frame. */
struct vbi_msg *vbi_msg_copy_out(struct vbi_conn *conn, struct vbi_msg *frame, bool keeps_credit);

/* Let waiting receives meet queued messages. */
void vbi_inbox_match(struct vbi_stream *stream);

/* A message that was taken in has all its pieces. */
void vbi_inbox_filled(struct vbi_msg *msg);

/* Drop every message, on closing; or those that can never be whole, on ending. */
void vbi_inbox_discard(struct vbi_conn *conn);
void vbi_inbox_cut(struct vbi_stream *stream);

/* Cancel a stream's operations that have not begun, and drop its messages. The caller pumps. */
void vbi_stream_abandon(struct vbi_stream *stream);

/* One holder of a lent message is done with it. */
static inline void vbi_loan_end(struct vbi_msg *msg)
{
    if (--msg->loans)
        return;
    struct vbi_conn *conn = msg->stream->conn;
    if (VBI_UNLIKELY(conn->intake.used_by_loans))
        vbi_intake_end_loan(msg);
    vbi_msg_consume(msg);
    vbi_conn_drop(conn);
}

#endif
