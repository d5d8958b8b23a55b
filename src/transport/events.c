#include "transport/events.h"

#include "transport/inbox.h"

#include <verbena/multicast.h>

/* From one connection before the next has its turn. */
enum {
    EVENTS_PER_TURN = 32
};

static inline void begin_event(vb_event *event, struct vbi_conn *conn, uint32_t kind)
{
    *event = (vb_event){.kind = kind, .ep = conn->ep, .ep_user = conn->user};
    conn->batch = conn->engine->batch;
}

static void report_operation(struct vbi_op *op, vb_event *event)
{
    struct vbi_conn *conn = op->conn;
    begin_event(event, conn, op->event ? op->event : VB_EV_DONE);
    event->status = op->status;
    event->user = op->user;
    if (op->kind == VBI_OP_RECV && (op->status == 0 || op->status == VB_ERANGE))
        event->len = op->len;
    conn->has_told_failure |= op->status && op->status == conn->end.code;
    vbi_op_retire(op);
}

static void report_note(struct vbi_conn *conn, struct vbi_msg *note, vb_event *event)
{
    begin_event(event, conn, VB_EV_NOTIFY);
    event->value = vbi_load64(note->body);
    vbi_unlist(&note->node);
    vbi_msg_consume(note);
}

static inline void lend(struct vbi_conn *conn, struct vbi_msg *msg, vb_event *event)
{
    begin_event(event, conn, VB_EV_MESSAGE);
    event->data = msg->body;
    event->len = msg->len;
    if (VBI_UNLIKELY(conn->has_sources))
        event->source = (const vb_source *)(const void *)msg->body - 1;
    msg->loans = 1;
    conn->refs++;
    vbi_unlist(&msg->node);
    vbi_append(&conn->engine->lent, &msg->node);
}

/* A large message is told once, and then holds up those behind it until it is received. */
static bool report_large(struct vbi_conn *conn, struct vbi_msg *msg, vb_event *event)
{
    if (msg->is_reported || !vbi_list_empty(&msg->stream->receives))
        return false;
    msg->is_reported = true;
    begin_event(event, conn, VB_EV_LARGE);
    event->len = msg->len;
    return true;
}

static bool report_state(struct vbi_conn *conn, vb_event *event)
{
    if (vbi_conn_owes_writable(conn)) {
        conn->was_full[0] &= conn->async_open[0] > conn->depth / 2;
        conn->was_full[1] &= conn->async_open[1] > conn->depth / 2;
        begin_event(event, conn, VB_EV_WRITABLE);
        return true;
    }
    if (conn->state != VBI_ENDED || conn->has_told_end || !vbi_list_empty(&conn->notes) ||
        !vbi_list_empty(&conn->streams[VBI_USER_STREAM].inbox))
        return false;
    conn->has_told_end = conn->has_told_failure = true;
    begin_event(event, conn, VB_EV_ENDED);
    event->status = conn->end.code;
    return true;
}

static inline bool report_next(struct vbi_conn *conn, vb_event *event)
{
    if (VBI_UNLIKELY(conn->is_paused))
        return report_state(conn, event);
    struct vbi_msg *msg = VBI_FIRST(&conn->streams[VBI_USER_STREAM].inbox, struct vbi_msg, node);
    struct vbi_msg *note = VBI_FIRST(&conn->notes, struct vbi_msg, node);
    if (VBI_UNLIKELY(note) && (!msg || (int32_t)(note->seq - msg->seq) < 0 || msg->is_reported)) {
        report_note(conn, note, event);
        return true;
    }
    if (VBI_LIKELY(msg && vbi_msg_is_whole(msg) && !msg->is_reported)) {
        lend(conn, msg, event);
        return true;
    }
    return (msg && report_large(conn, msg, event)) || report_state(conn, event);
}

int vbi_events_collect(struct vbi_engine *engine, vb_event *out, int max)
{
    int count = 0;
    while (count < max) {
        if (!vbi_list_empty(&engine->done)) {
            report_operation(VBI_TAKE(&engine->done, struct vbi_op, node), &out[count++]);
            continue;
        }
        struct vbi_conn *conn = VBI_FIRST(&engine->ready, struct vbi_conn, ready_node);
        if (!conn)
            break;
        vbi_unlist(&conn->ready_node);
        int turn_end = VBI_MIN(max, count + EVENTS_PER_TURN);
        while (conn->ep && count < turn_end && report_next(conn, &out[count]))
            count++;
        if (count == turn_end)
            vbi_conn_mark_ready(conn);
    }
    return count;
}

void vbi_loans_return(struct vbi_engine *engine)
{
    for (struct vbi_msg *msg; (msg = VBI_TAKE(&engine->lent, struct vbi_msg, node));)
        vbi_loan_end(msg);
}

static struct vbi_msg *find_holding(struct vbi_list *msgs, const void *bytes)
{
    VBI_EACH (msg, msgs, struct vbi_msg, node) {
        if ((uintptr_t)bytes - (uintptr_t)msg->body <= msg->len)
            return msg;
    }
    return NULL;
}

int vbi_loan_keep(struct vbi_engine *engine, const void *data)
{
    struct vbi_msg *msg = find_holding(&engine->lent, data);
    if (!msg || msg->body != data)
        return vbi_fail(VB_EINVAL, "argument",
                        "vb_keep() takes the data of a message from the last vb_poll(), once");
    int rc = vbi_map_put(&engine->kept_by_data, (uintptr_t)data, msg);
    if (rc < 0)
        return rc;
    vbi_unlist(&msg->node);
    vbi_append(&engine->kept, &msg->node);
    return 0;
}

int vbi_loan_release(struct vbi_engine *engine, const void *data)
{
    struct vbi_msg *msg = vbi_map_remove(&engine->kept_by_data, (uintptr_t)data);
    if (!msg)
        return vbi_fail(VB_EINVAL, "argument",
                        "vb_release() takes data that vb_keep() holds, once");
    vbi_unlist(&msg->node);
    vbi_loan_end(msg);
    return 0;
}

static struct vbi_msg *find_loan(struct vbi_engine *engine, const void *bytes)
{
    struct vbi_msg *msg = find_holding(&engine->lent, bytes);
    return msg || !bytes ? msg : find_holding(&engine->kept, bytes);
}

int vbi_loans_extend(struct vbi_engine *engine, struct vbi_op *op)
{
    struct vbi_msg *loan = find_loan(engine, op->span.base);
    for (size_t i = 0; i < op->span.iov_count; i++) {
        struct vbi_msg *other = find_loan(engine, op->span.iov[i].iov_base);
        if (loan && other && other != loan)
            return vbi_fail(VB_EINVAL, "argument",
                            "the list of an async call may point into one lent message, not "
                            "several; copy the others, or use a blocking call");
        loan = other ? other : loan;
    }
    if (loan)
        loan->loans++;
    op->loan = loan;
    return 0;
}

void vbi_events_discard(struct vbi_engine *engine)
{
    for (struct vbi_op *op; (op = VBI_TAKE(&engine->done, struct vbi_op, node));)
        vbi_op_retire(op);
    vbi_loans_return(engine);
    for (struct vbi_msg *msg; (msg = VBI_TAKE(&engine->kept, struct vbi_msg, node));)
        vbi_loan_end(msg);
    vbi_map_free(&engine->kept_by_data);
}
