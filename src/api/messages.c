/* The public calls for messages. Where they can, they take the fast path. */
#include "api/tagged.h"
#include "protocol/fast_path.h"
#include "protocol/wait.h"

#include <verbena/transfer.h>

static const vb_op no_options = {.size = sizeof no_options};

static inline bool is_signalled(const struct vbi_worker *worker)
{
    return atomic_load_explicit(&worker->is_signalled, memory_order_relaxed);
}

/* Whether the fast paths can read @op, and it has no tag. A program of 1.0 has a shorter one. */
static inline bool is_untagged(const vb_op *op)
{
    return op->size == sizeof *op ? !(op->tag | op->ignore) : op->size == offsetof(vb_op, tag);
}

static inline bool asks_for_tag(const vb_op *op)
{
    return op && op->flags & VB_TAGGED;
}

/* A call that yields no event needs no record once its message is posted. */
static inline bool is_quiet(const vb_op *op)
{
    return is_untagged(op) && (!op->flags || (op->flags & ~VB_MORE) == (VB_ASYNC | VB_QUIET));
}

static inline bool is_copied(const vb_ep *ep, size_t len, const vb_op *op)
{
    const struct vbi_worker *worker = ep->conn.worker;
    return (len <= vbi_bounce_max(&worker->bounces) || len < ep->conn.fast.direct_bytes) &&
           !(op->mem && len >= worker->tuning.zero_copy_bytes);
}

static VBI_ALWAYS_INLINE bool send_quietly(vb_ep *ep, const void *buf, size_t len, const vb_op *op)
{
    struct vbi_conn *conn = &ep->conn;
    if (!buf || is_signalled(conn->worker) || (op->mem && !vbi_ep_can_use(ep, op->mem, buf, len)))
        return false;
    if (VBI_LIKELY(vbi_may_send_inline(conn, VBI_USER_STREAM, len)))
        return vbi_send_inline(conn, VBI_USER_STREAM, buf, len, op->flags & VB_MORE) == 0;
    if (conn->fast.direct_bytes && is_copied(ep, len, op) &&
        vbi_send_direct(conn, VBI_USER_STREAM, buf, len))
        return true;
    conn->worker->has_more = op->flags & VB_MORE;
    bool is_sent =
        is_copied(ep, len, op) && vbi_send_copy(conn, VBI_USER_STREAM, (struct iovec){0}, buf, len);
    conn->worker->has_more = false;
    return is_sent;
}

/*
 * A program that never polls while it posts would queue behind the first full send queue, and then
 * keep that backlog topped up for good. So a quiet send first looks for room that has come free.
 */
static bool send_after_polling(vb_ep *ep, const void *buf, size_t len, const vb_op *op)
{
    if (!(op->flags & VB_ASYNC) || ep->conn.state != VBI_ESTABLISHED || !is_copied(ep, len, op))
        return false;
    vbi_progress(ep->conn.worker);
    return send_quietly(ep, buf, len, op);
}

static VBI_NEVER_INLINE int send_recorded(vb_ep *ep, const void *buf, size_t len, const vb_op *op)
{
    if (asks_for_tag(op))
        return vbi_send_tagged(ep, "vb_send()", buf, len, op);
    if (op && is_quiet(op) && send_after_polling(ep, buf, len, op))
        return 0;
    struct vbi_call call;
    VBI_TRY(vbi_call_begin(&call, "vb_send()", ep, VBI_OP_SEND, op, VBI_ASYNC_FLAGS | VB_IOV));
    VBI_TRY(vbi_check_untagged(&call));
    VBI_TRY(vbi_call_buffer(&call, buf, len));
    return vbi_call_run(&call);
}

static VBI_NEVER_INLINE int send_entering(vb_ep *ep, const void *buf, size_t len, const vb_op *op)
{
    VBI_ENTER_EP(ep, "vb_send()");
    if ((!op || is_quiet(op)) && send_quietly(ep, buf, len, op ? op : &no_options))
        return 0;
    return send_recorded(ep, buf, len, op);
}

/*
 * The favoured thread calls the next five with the lock, and they leave it. They are not inlined,
 * so that vb_send() of a short message saves no registers.
 */
static VBI_NEVER_INLINE int send_otherwise(vb_ep *ep, const void *buf, size_t len, const vb_op *op)
{
    vbi_lock_leave_favoured();
    return send_entering(ep, buf, len, op);
}

static VBI_NEVER_INLINE int send_with_options(vb_ep *ep, const void *buf, size_t len,
                                              const vb_op *op)
{
    if (!is_quiet(op) || !send_quietly(ep, buf, len, op))
        return send_otherwise(ep, buf, len, op);
    vbi_lock_leave_favoured();
    return 0;
}

static VBI_NEVER_INLINE int post_inline(struct vbi_link *link, const void *frame, uint32_t len)
{
    int rc = link->transport->send_inline(link->lanes, frame, len);
    vbi_lock_leave_favoured();
    return rc;
}

static VBI_NEVER_INLINE int send_inline(vb_ep *ep, const void *buf, size_t len)
{
    int rc = vbi_send_inline(&ep->conn, VBI_USER_STREAM, buf, len, false);
    vbi_lock_leave_favoured();
    return rc;
}

static VBI_NEVER_INLINE int send_unless_inline(vb_ep *ep, const void *buf, size_t len)
{
    if (!vbi_send_direct(&ep->conn, VBI_USER_STREAM, buf, len))
        return send_with_options(ep, buf, len, &no_options);
    vbi_lock_leave_favoured();
    return 0;
}

int vb_send(vb_ep *ep, const void *buf, size_t len, const vb_op *op)
{
    struct vbi_worker *worker = VBI_LIKELY(ep) ? ep->conn.worker : NULL;
    if (VBI_UNLIKELY(!ep) || !vbi_worker_enter_favoured(worker))
        return send_entering(ep, buf, len, op);
    struct vbi_conn *conn = &ep->conn;
    if (op)
        return send_with_options(ep, buf, len, op);
    if (VBI_UNLIKELY(!buf) || is_signalled(worker))
        return send_otherwise(ep, buf, len, NULL);
    if (!vbi_may_send_inline(conn, VBI_USER_STREAM, len))
        return send_unless_inline(ep, buf, len);
    if (!vbi_is_short(len))
        return send_inline(ep, buf, len);
    /* Keeping in registers all that the checks have read would cost more than reading it again. */
    atomic_signal_fence(memory_order_seq_cst);
    struct vbi_link *link = conn->rails[0]->link;
    return post_inline(link, vbi_frame_inline(conn, VBI_USER_STREAM, buf, len),
                       VBI_FRAME_HEAD + len);
}

static int receive_tagged(vb_ep *ep, void *buf, size_t capacity, size_t *len, const vb_op *op)
{
    vb_envelope envelope = {0};
    int rc = vbi_receive_tagged(ep, "vb_recv()", false, buf, capacity, &envelope, op);
    if (len)
        *len = envelope.len;
    return rc;
}

static VBI_NEVER_INLINE int receive_recorded(vb_ep *ep, void *buf, size_t capacity, size_t *len,
                                             const vb_op *op, const struct vbi_wait *spun)
{
    if (asks_for_tag(op))
        return receive_tagged(ep, buf, capacity, len, op);
    struct vbi_call call;
    VBI_TRY(vbi_call_begin(&call, "vb_recv()", ep, VBI_OP_RECV, op, VB_ASYNC | VB_QUIET | VB_IOV));
    VBI_TRY(vbi_check_untagged(&call));
    VBI_TRY(vbi_call_buffer(&call, buf, capacity));
    call.spun = spun;
    int rc = vbi_call_run(&call);
    if (len && !(call.op.flags & VB_ASYNC) && (rc == 0 || rc == VB_ERANGE))
        *len = call.op.len;
    return rc;
}

static int receive_queued(vb_ep *ep, void *buf, size_t capacity, size_t *len, const vb_op *op)
{
    struct vbi_msg *msg =
        VBI_FIRST(&ep->conn.streams[VBI_USER_STREAM].unexpected, struct vbi_msg, node);
    /* Taking a message that vb_poll() has passed over may uncover an event. */
    if (VBI_UNLIKELY(!msg || msg->type != VBI_EAGER || msg->len > capacity || msg->is_reported ||
                     ep->conn.events.is_paused || ep->conn.worker->owes_doorbell))
        return receive_recorded(ep, buf, capacity, len, op, NULL);
    vbi_copy(buf, msg->body, msg->len);
    if (len)
        *len = msg->len;
    vbi_msg_consume(msg);
    vbi_worker_run(ep->conn.worker);
    return 0;
}

static inline bool is_first_receive(const vb_ep *ep, const void *buf)
{
    return buf && vbi_list_empty(&ep->conn.streams[VBI_USER_STREAM].expected);
}

static inline bool is_plain(const vb_ep *ep, const void *buf, size_t capacity, const vb_op *op)
{
    return !op || (is_untagged(op) && !op->flags && !op->timeout_ms &&
                   (!op->mem || (vbi_ep_can_use(ep, op->mem, buf, capacity) &&
                                 !vbi_mem_is_read_only(op->mem))));
}

static inline int give_length(int64_t got, size_t *len)
{
    if (len)
        *len = got;
    return 0;
}

static VBI_NEVER_INLINE int receive_any(vb_ep *ep, void *buf, size_t capacity, size_t *len,
                                        const vb_op *op)
{
    if (len)
        *len = 0;
    VBI_ENTER_EP(ep, "vb_recv()");
    if (VBI_UNLIKELY(!is_first_receive(ep, buf) || ep->conn.close_state != VBI_OPEN ||
                     !is_plain(ep, buf, capacity, op)))
        return receive_recorded(ep, buf, capacity, len, op, NULL);
    struct vbi_conn *conn = &ep->conn;
    struct vbi_expected_frame frame = {.body = buf, .capacity = capacity};
    /* With no record, it would lose its message to a poll of another thread's. */
    struct vbi_wait wait = {
        .name = "vb_recv()", .call = {.awaited = conn, .in = VBI_IN_RECV}, .keeps_lock = true};
    while (vbi_list_empty(&conn->streams[VBI_USER_STREAM].unexpected) &&
           conn->state == VBI_ESTABLISHED && !conn->end.abort.code) {
        vbi_review_fast_receive(conn);
        int64_t got =
            vbi_may_receive_fast(conn) ? vbi_receive_fast(conn, &frame) : VBI_GOT_NOTHING_HERE;
        if (got >= 0)
            return give_length(got, len);
        bool found = got == VBI_GOT_OTHER;
        if (got == VBI_GOT_NOTHING_HERE || is_signalled(conn->worker))
            found |= vbi_progress(conn->worker) > 0;
        vbi_worker_run(conn->worker);
        int rc = vbi_wait_after_poll(conn->worker, &wait, found);
        if (VBI_UNLIKELY(rc < 0))
            return rc == VB_EAGAIN ? receive_recorded(ep, buf, capacity, len, op, &wait) : rc;
    }
    return receive_queued(ep, buf, capacity, len, op);
}

int vb_recv(vb_ep *ep, void *buf, size_t capacity, size_t *len, const vb_op *op)
{
    if (VBI_UNLIKELY(!ep) || !vbi_worker_enter_favoured(ep->conn.worker))
        return receive_any(ep, buf, capacity, len, op);
    if (op || !vbi_may_receive_fast(&ep->conn) || VBI_UNLIKELY(!buf)) {
        vbi_lock_leave_favoured();
        return receive_any(ep, buf, capacity, len, op);
    }
    struct vbi_expected_frame frame = {.body = buf, .capacity = capacity};
    int64_t got = vbi_receive_fast(&ep->conn, &frame);
    if (VBI_LIKELY(got >= 0)) {
        vbi_lock_leave_favoured();
        return give_length(got, len);
    }
    vbi_worker_run(ep->conn.worker);
    vbi_lock_leave_favoured();
    return receive_any(ep, frame.body, frame.capacity, len, NULL);
}
