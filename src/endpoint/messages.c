/* The public calls for messages. Where they can, they take the ways of transport/direct.h. */
#include "endpoint/submit.h"
#include "transport/direct.h"
#include "transport/wait.h"

#include <verbena/transfer.h>

static inline bool may_send_direct(const vb_ep *ep, const void *buf)
{
    return ep && buf && ep->forks == vbi_forks &&
           !atomic_load_explicit(&ep->conn.engine->has_mail, memory_order_relaxed);
}

/* A call that yields no event needs no record once its message is posted. */
static inline bool is_quiet(const vb_op *op)
{
    return op->size == sizeof *op &&
           (!op->flags || (op->flags & ~VB_MORE) == (VB_ASYNC | VB_QUIET));
}

static inline bool is_copied(const vb_ep *ep, size_t len, const vb_op *op)
{
    const struct vbi_engine *engine = ep->conn.engine;
    return len <= vbi_bounce_max(&engine->bounces) &&
           !(op->mem && len >= engine->tuning.zero_copy_bytes);
}

static VBI_ALWAYS_INLINE bool send_quietly(vb_ep *ep, const void *buf, size_t len, const vb_op *op)
{
    struct vbi_conn *conn = &ep->conn;
    if (!may_send_direct(ep, buf) || (op->mem && !vbi_ep_can_use(ep, op->mem, buf, len)))
        return false;
    bool is_sent = false;
    conn->engine->holds_doorbell = op->flags & VB_MORE;
    if (VBI_LIKELY(len < conn->fast_bytes))
        is_sent = vbi_send_short(conn, VBI_USER_STREAM, buf, len);
    else if (is_copied(ep, len, op))
        is_sent = vbi_send_copy(conn, VBI_USER_STREAM, (struct iovec){0}, buf, len);
    conn->engine->holds_doorbell = false;
    return is_sent;
}

/*
 * A program that never polls while it posts would queue behind the first full send queue, and then
 * keep that backlog topped up for good. So a quiet send first looks for room that has come free.
 */
static bool send_after_polling(vb_ep *ep, const void *buf, size_t len, const vb_op *op)
{
    if (!(op->flags & VB_ASYNC) || ep->forks != vbi_forks || ep->conn.state != VBI_ESTABLISHED ||
        !is_copied(ep, len, op))
        return false;
    vbi_progress(ep->conn.engine);
    return send_quietly(ep, buf, len, op);
}

static VBI_NEVER_INLINE int send_recorded(vb_ep *ep, const void *buf, size_t len, const vb_op *op)
{
    if (ep && op && is_quiet(op) && send_after_polling(ep, buf, len, op))
        return 0;
    struct vbi_call call;
    int rc = vbi_call_begin(&call, "vb_send()", ep, VBI_OP_SEND, op, VBI_ASYNC_FLAGS | VB_IOV);
    if (rc == 0)
        rc = vbi_call_buffer(&call, buf, len);
    return rc < 0 ? rc : vbi_call_run(&call);
}

static VBI_NEVER_INLINE int send_any(vb_ep *ep, const void *buf, size_t len, const vb_op *op)
{
    static const vb_op plain = {.size = sizeof plain};
    if (ep && (!op || is_quiet(op)) && send_quietly(ep, buf, len, op ? op : &plain))
        return 0;
    return send_recorded(ep, buf, len, op);
}

int vb_send(vb_ep *ep, const void *buf, size_t len, const vb_op *op)
{
    if (op || !may_send_direct(ep, buf) || len >= ep->conn.fast_bytes ||
        !vbi_send_short(&ep->conn, VBI_USER_STREAM, buf, len))
        return send_any(ep, buf, len, op);
    return 0;
}

static VBI_NEVER_INLINE int receive_recorded(vb_ep *ep, void *buf, size_t capacity, size_t *len,
                                             const vb_op *op)
{
    struct vbi_call call;
    if (len)
        *len = 0;
    int rc = vbi_call_begin(&call, "vb_recv()", ep, VBI_OP_RECV, op, VB_ASYNC | VB_QUIET | VB_IOV);
    if (rc == 0)
        rc = vbi_call_buffer(&call, buf, capacity);
    if (rc < 0)
        return rc;
    rc = vbi_call_run(&call);
    if (len && !(call.op.flags & VB_ASYNC) && (rc == 0 || rc == VB_ERANGE))
        *len = call.op.len;
    return rc;
}

static int receive_queued(vb_ep *ep, void *buf, size_t capacity, size_t *len, const vb_op *op)
{
    struct vbi_msg *msg = VBI_FIRST(&ep->conn.streams[VBI_USER_STREAM].inbox, struct vbi_msg, node);
    /* Taking a message that vb_poll() has passed over may uncover an event. */
    if (VBI_UNLIKELY(!msg || !vbi_msg_is_whole(msg) || msg->len > capacity || msg->is_reported ||
                     ep->conn.is_paused || !vbi_list_empty(&ep->conn.engine->unrung)))
        return receive_recorded(ep, buf, capacity, len, op);
    vbi_copy(buf, msg->body, msg->len);
    if (len)
        *len = msg->len;
    vbi_unlist(&msg->node);
    vbi_msg_consume(msg);
    return 0;
}

static inline bool is_first_receive(const vb_ep *ep, const void *buf)
{
    return ep && buf && ep->forks == vbi_forks &&
           vbi_list_empty(&ep->conn.streams[VBI_USER_STREAM].receives);
}

static inline bool is_plain(const vb_ep *ep, const void *buf, size_t capacity, const vb_op *op)
{
    return !op || (op->size == sizeof *op && !op->flags && !op->timeout_ms &&
                   (!op->mem || vbi_ep_can_use(ep, op->mem, buf, capacity)));
}

static VBI_NEVER_INLINE int receive_any(vb_ep *ep, void *buf, size_t capacity, size_t *len,
                                        const vb_op *op)
{
    if (VBI_UNLIKELY(!is_first_receive(ep, buf) || ep->conn.is_closing ||
                     !is_plain(ep, buf, capacity, op)))
        return receive_recorded(ep, buf, capacity, len, op);
    struct vbi_conn *conn = &ep->conn;
    struct vbi_wait wait = {.call = {.awaited = conn, .in = VBI_IN_RECV}};
    while (vbi_list_empty(&conn->streams[VBI_USER_STREAM].inbox) &&
           conn->state == VBI_ESTABLISHED && !conn->abort.code) {
        bool is_direct = vbi_may_receive_direct(conn);
        enum vbi_direct_result result =
            is_direct ? vbi_receive_direct(conn, buf, capacity, len) : VBI_DIRECT_NOTHING;
        if (result == VBI_DIRECT_RECEIVED)
            return 0;
        bool found = result == VBI_DIRECT_OTHER;
        if (!is_direct || !vbi_engine_is_calm(conn->engine))
            found |= vbi_progress(conn->engine) > 0;
        if (VBI_UNLIKELY(vbi_wait_after_poll(conn->engine, &wait, found) < 0))
            return VB_ETIMEDOUT;
    }
    return receive_queued(ep, buf, capacity, len, op);
}

int vb_recv(vb_ep *ep, void *buf, size_t capacity, size_t *len, const vb_op *op)
{
    if (op || !is_first_receive(ep, buf) || !vbi_may_receive_direct(&ep->conn))
        return receive_any(ep, buf, capacity, len, op);
    if (VBI_LIKELY(vbi_receive_direct(&ep->conn, buf, capacity, len) == VBI_DIRECT_RECEIVED))
        return 0;
    return receive_any(ep, buf, capacity, len, NULL);
}
