/*
 * Turning a connection's operations into works, as far as credits and queues allow.
 *
 * A step returns 0 when its operation has moved on, VB_EAGAIN when it must wait, and any other
 * code when the connection cannot continue.
 */
#include "transport/conn.h"

#include "transport/atomic.h"
#include "transport/flush.h"
#include "transport/inbox.h"
#include "transport/large.h"
#include "transport/outbox.h"
#include "transport/parts.h"
#include "transport/resend.h"
#include "transport/rma.h"

#include <inttypes.h>

int vbi_conn_check(const struct vbi_conn *conn, const struct vbi_op *op)
{
    if (op->kind == VBI_OP_SEND && op->len > conn->peer_max_message &&
        op->stream == VBI_USER_STREAM)
        return vbi_fail(VB_ELIMIT, "message-size",
                        "%s takes messages of at most %" PRIu64 " bytes, not %" PRIu64, conn->peer,
                        conn->peer_max_message, op->len);
    /* A wrong key would make the peer's card kill the link. */
    bool has_key = op->kind >= VBI_OP_PUT && op->kind <= VBI_OP_COMPARE_SWAP;
    if (has_key &&
        (op->owner.domain != conn->peer_domain || op->remote.key_count != conn->peer_card_count))
        return vbi_fail(
            VB_EACCESS, "foreign-key",
            "the key was not made by %s; use it on the endpoint that leads to its owner",
            conn->peer);
    return 0;
}

static int send_step(struct vbi_conn *conn, struct vbi_op *op)
{
    struct vbi_stream *stream = &conn->streams[op->stream];
    if (!op->issued && (op->len > vbi_frame_max(conn) || vbi_wants_zero_copy(conn, op)))
        return vbi_announce_step(conn, op);
    if (!vbi_window_has_room(stream, op->len))
        return VB_EAGAIN;
    if (VBI_UNLIKELY(op->issued || vbi_piece_len(conn, op->len) < op->len))
        return vbi_parts_step(conn, op);
    struct vbi_work *work;
    int rc = vbi_frame_begin(conn, VBI_MESSAGE + op->stream, op->len, &work);
    if (rc < 0)
        return rc;
    vbi_span_read(&op->span, 0, vbi_frame_body(work), op->len);
    stream->charged += op->len + VBI_FRAME_CHARGE;
    vbi_frame_post(conn, work, &stream->works_open);
    vbi_op_finish(op, 0);
    return 0;
}

static int pending_step(struct vbi_conn *conn, struct vbi_op *op)
{
    static int (*const steps[])(struct vbi_conn *, struct vbi_op *) = {
        [VBI_OP_SEND] = send_step,
        [VBI_OP_PUT] = vbi_put_step,
        [VBI_OP_GET] = vbi_get_step,
        [VBI_OP_FETCH_ADD] = vbi_atomic_step,
        [VBI_OP_COMPARE_SWAP] = vbi_atomic_step,
        [VBI_OP_FLUSH] = vbi_flush_step,
    };
    int rc = vbi_conn_check(conn, op);
    if (rc == 0)
        return steps[op->kind](conn, op);
    vbi_op_refuse(op, rc);
    return 0;
}

/* One list that has to wait holds up no other, so VB_EAGAIN ends here. */
static inline int advance(struct vbi_conn *conn, struct vbi_list *ops,
                          int (*step)(struct vbi_conn *, struct vbi_op *))
{
    int rc = 0;
    while (rc == 0 && !vbi_list_empty(ops) && conn->state == VBI_ESTABLISHED)
        rc = step(conn, VBI_OWNER(ops->ends.next, struct vbi_op, node));
    return rc == VB_EAGAIN ? 0 : rc;
}

static bool has_operations(const struct vbi_conn *conn)
{
    const struct vbi_list *lists[] = {
        &conn->streams[0].pending, &conn->streams[1].pending, &conn->announced, &conn->pushing,
        &conn->fetching,           &conn->answering,          &conn->waiting,   &conn->withdrawing};
    for (size_t i = 0; i < VBI_COUNT(lists); i++)
        if (!vbi_list_empty(lists[i]))
            return true;
    return false;
}

static int finish_closing(struct vbi_conn *conn)
{
    if (!conn->has_sent_fin) {
        int rc = has_operations(conn) ? VB_EAGAIN : vbi_send_status(conn, VBI_FIN);
        if (rc < 0)
            return rc;
        conn->has_sent_fin = true;
    }
    if (conn->control_open || conn->streams[0].works_open || conn->streams[1].works_open)
        return vbi_await_card(conn, conn->links[0]->lanes);
    return vbi_fail(VB_ECANCELED, "closed", "the endpoint was closed");
}

/* These frames have buffers reserved for them, and need no place in the order. */
static int send_unnumbered(struct vbi_conn *conn)
{
    int rc = conn->owes_halted ? vbi_send_status(conn, VBI_HALTED) : 0;
    if (rc < 0)
        return rc;
    conn->owes_halted = false;
    if (conn->owes_resume)
        rc = conn->has_heard_past ? vbi_send_status(conn, VBI_RESUME) : VB_EAGAIN;
    if (rc < 0)
        return rc;
    conn->owes_resume = false;
    if (conn->owes_credits && !conn->has_sent_fin)
        rc = vbi_send_status(conn, VBI_CREDIT);
    if (rc == 0)
        conn->owes_credits = false;
    return rc == VB_EAGAIN ? 0 : rc;
}

/* Having to wait holds up nothing else. */
static int send_alert(struct vbi_conn *conn)
{
    if (conn->has_sent_fin || conn->state != VBI_ESTABLISHED)
        return 0;
    int rc = vbi_send_control(conn, VBI_ALERT, conn->alert, VBI_ALERT_BYTES);
    conn->owes_alert = rc < 0;
    return rc == VB_EAGAIN ? 0 : rc;
}

static int pump_once(struct vbi_conn *conn)
{
    if (!conn->links[0])
        return 0;
    int rc = send_unnumbered(conn);
    if (rc < 0 || conn->state != VBI_ESTABLISHED)
        return rc;
    rc = vbi_resend_step(conn);
    if (rc == 0)
        rc = advance(conn, &conn->answering, vbi_answer_step);
    if (rc == 0 && !conn->has_sent_fin && conn->state == VBI_ESTABLISHED &&
        (vbi_window_is_due(&conn->streams[0]) || vbi_window_is_due(&conn->streams[1]))) {
        rc = vbi_send_status(conn, VBI_WINDOW);
        rc = rc == VB_EAGAIN ? 0 : rc;
    }
    if (rc == 0 && conn->owes_alert)
        rc = send_alert(conn);
    if (rc == 0)
        rc = advance(conn, &conn->fetching, vbi_fetch_step);
    for (int i = VBI_STREAMS; i-- > 0 && rc == 0;)
        rc = advance(conn, &conn->streams[i].pending, pending_step);
    if (rc == 0)
        rc = advance(conn, &conn->pushing, vbi_push_step);
    if (rc == 0)
        rc = advance(conn, &conn->withdrawing, vbi_withdraw_step);
    if (rc == 0 && conn->is_closing && conn->state == VBI_ESTABLISHED)
        rc = finish_closing(conn);
    return rc;
}

static size_t fast_bytes(const struct vbi_conn *conn)
{
    if (conn->state != VBI_ESTABLISHED || conn->is_closing || conn->sends_elsewhere ||
        conn->abort.code || conn->resend || conn->owes_resume || conn->puts_aside ||
        !vbi_list_empty(&conn->streams[0].pending) || !vbi_list_empty(&conn->streams[1].pending))
        return 0;
    const struct vbi_lane *lane = &conn->links[0]->lanes[0];
    if (lane->sq->inline_bytes < VBI_FRAME_HEAD)
        return 0;
    uint64_t most = VBI_MIN(lane->sq->inline_bytes - VBI_FRAME_HEAD, lane->capacity);
    return VBI_MIN(most, conn->peer_max_message) + 1;
}

void vbi_conn_pump(struct vbi_conn *conn)
{
    /* Finishing an operation can free a buffer, which asks for a pump in its turn. */
    conn->pump_again = true;
    if (conn->is_pumping)
        return;
    conn->is_pumping = true;
    while (conn->pump_again) {
        conn->pump_again = false;
        int rc = pump_once(conn);
        if (rc < 0 && rc != VB_EAGAIN)
            vbi_conn_end(conn, rc, NULL);
    }
    conn->is_pumping = false;
    conn->fast_bytes = fast_bytes(conn);
}

void vbi_conn_alert(struct vbi_conn *conn, const uint8_t alert[VBI_ALERT_BYTES])
{
    memcpy(conn->alert, alert, VBI_ALERT_BYTES);
    conn->owes_alert = true;
    vbi_conn_pump(conn);
}

bool vbi_pump_some_blocked(struct vbi_engine *engine, unsigned most)
{
    /* Those that are still blocked join again, behind the last one. */
    const struct vbi_node *last = engine->blocked.ends.prev;
    for (struct vbi_conn *conn;
         (conn = VBI_TAKE(&engine->blocked, struct vbi_conn, blocked_node));) {
        vbi_conn_pump(conn);
        if (&conn->blocked_node == last)
            break;
        if (--most == 0)
            return false;
    }
    return true;
}

void vbi_pump_blocked(struct vbi_engine *engine)
{
    engine->owes_pump = false;
    vbi_pump_some_blocked(engine, UINT32_MAX);
}

void vbi_conn_submit(struct vbi_conn *conn, struct vbi_op *op)
{
    struct vbi_stream *stream = &conn->streams[op->stream];
    op->conn = conn;
    if (op->mem)
        op->mem->users++;
    if (op->flags & VB_ASYNC) {
        conn->refs++;
        conn->async_open[op->kind == VBI_OP_RECV]++;
    }
    if (op->kind == VBI_OP_FLUSH || (op->kind == VBI_OP_RECV && op->flags & VB_QUIET))
        vbi_flush_list(op);
    if (op->kind == VBI_OP_RECV) {
        vbi_append(&stream->receives, &op->node);
        vbi_inbox_match(stream);
    } else if (vbi_stream_failure(stream)->code) {
        vbi_op_finish(op, vbi_stream_failure(stream)->code);
    } else {
        vbi_append(&stream->pending, &op->node);
        vbi_conn_pump(conn);
    }
}
