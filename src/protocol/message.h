/*
 * A frame or a message from its arrival until it is consumed, and what it holds meanwhile.
 *
 * This is where credits are returned: freeing a frame's buffer counts towards the next VBI_CREDIT,
 * and consuming a message towards the next VBI_WINDOW. control.c sends those.
 */
#pragma once

#include "protocol/conn.h"

/* How loans.c finds a message that the program holds. */
enum vbi_loan {
    VBI_LOAN_LISTED,
    VBI_LOAN_IN_TREE,
    VBI_LOAN_KEPT
};

/* The record lies in the room behind its receive buffer's vbi_frame, or on the heap. */
struct vbi_msg {
    struct vbi_node node;
    uint8_t *body;
    uint64_t len;
    struct vbi_frame *frame;     /* NULL on the heap */
    struct vbi_credits *credits; /* of the lane that is owed one for it, if any */
    struct vbi_stream *stream;
    uint32_t seq;
    uint32_t charge; /* what it holds of the stream's window; 0 once it is taken in */
    uint32_t loans;  /* the program's, and those of operations that use its bytes */
    uint8_t type;    /* in a queue: VBI_EAGER if it is whole, VBI_RTS, or VBI_DATA while it fills */
    uint8_t loan;    /* enum vbi_loan */
    bool is_reported;  /* by VB_EV_LARGE */
    bool is_seen;      /* of an RTS: the program has been told its length in another way */
    uint32_t capacity; /* on the heap: of its body if that may be used again, else 0 */
    uint32_t place;    /* in a queue: one more than that of the message before it */
    uint64_t intake;   /* what it holds of the context's intake budget */
};

/* A message on the heap, with the length, number, type and stream of @like; or NULL. */
struct vbi_msg *vbi_msg_create(const struct vbi_msg *like);

/* The same for one that arrives in fragments. Its memory may be that of an earlier one. */
struct vbi_msg *vbi_msg_create_reusable(const struct vbi_msg *like);
void vbi_msg_free_heap(struct vbi_msg *msg);

/* Move *@msg from its frame to the heap. After a failure it has been freed. */
int vbi_msg_copy_out(struct vbi_msg **msg, bool keeps_credit);

/*
 * For the queues of unexpected messages and of notifications. The places count them, so that taking
 * the first costs nothing.
 */
static inline void vbi_msg_enqueue(struct vbi_list *queue, struct vbi_msg *msg)
{
    msg->place =
        vbi_list_empty(queue) ? 0 : VBI_OWNER(queue->ends.prev, struct vbi_msg, node)->place + 1;
    vbi_append(queue, &msg->node);
}

static inline uint32_t vbi_msgs_queued(const struct vbi_list *queue)
{
    const struct vbi_msg *first = VBI_FIRST(queue, struct vbi_msg, node);
    const struct vbi_msg *last = VBI_LAST(queue, struct vbi_msg, node);
    return first && last ? last->place - first->place + 1 : 0;
}

/* A batch of credits has come free. For a stopped rail, each one is a batch. */
void vbi_credits_return(struct vbi_credits *credits);

static inline void vbi_credit_free(struct vbi_credits *credits)
{
    if (VBI_UNLIKELY(++credits->freed - credits->granted >= credits->batch))
        vbi_credits_return(credits);
}

/* Return the buffer and the credit of @msg. */
static inline void vbi_msg_free(struct vbi_msg *msg)
{
    struct vbi_credits *credits = msg->credits;
    if (VBI_LIKELY(msg->frame))
        vbi_frame_return(msg->frame);
    else
        vbi_msg_free_heap(msg);
    if (VBI_LIKELY(credits)) {
        credits->held--;
        vbi_credit_free(credits);
    }
}

static inline bool vbi_window_is_due(const struct vbi_stream *stream)
{
    return stream->consumed - stream->reported >= stream->report_every;
}

/* With less than this of the window unconsumed, the peer can send any message. */
static inline uint32_t vbi_crowd_bytes(const struct vbi_stream *stream)
{
    return stream->window / 8;
}

static inline bool vbi_stream_is_crowded(const struct vbi_stream *stream)
{
    return stream->arrived - stream->consumed >= vbi_crowd_bytes(stream);
}

/* The program is done with bytes that were taken in. */
static inline void vbi_intake_release(struct vbi_conn *conn, uint64_t cost)
{
    conn->worker->intake_used -= cost;
    conn->intake.used -= cost;
    conn->intake.has_own_share &= conn->intake.used > 0;
}

/* The program is done with a message that was queued. */
static inline void vbi_msg_consume(struct vbi_msg *msg)
{
    struct vbi_stream *stream = msg->stream;
    vbi_unlist(&msg->node);
    stream->consumed += msg->charge;
    if (VBI_UNLIKELY(!msg->charge))
        vbi_intake_release(stream->conn, msg->intake);
    vbi_msg_free(msg);
    if (VBI_UNLIKELY(vbi_window_is_due(stream)))
        vbi_conn_schedule(stream->conn);
}

/* What was taken in for lent messages is given back by those that end first. */
void vbi_loan_leave_intake(struct vbi_msg *msg);

/* One holder of a lent message is done with it. */
static VBI_ALWAYS_INLINE void vbi_loan_end(struct vbi_msg *msg)
{
    if (--msg->loans)
        return;
    struct vbi_conn *conn = msg->stream->conn;
    if (VBI_UNLIKELY(conn->intake.used_by_loans))
        vbi_loan_leave_intake(msg);
    vbi_msg_consume(msg);
    vbi_conn_drop(conn);
}
