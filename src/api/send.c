/* vb_send(). Where it can, it takes the fast path. */
#include "api/device_buffers.h"
#include "api/fast_options.h"
#include "api/tagged.h"
#include "protocol/fast_events.h"
#include "protocol/fast_path.h"

#include <verbena/transfer.h>

static const vb_op no_options = {.size = sizeof no_options};

static inline bool is_copied(const vb_ep *ep, size_t len, const vb_op *op)
{
    const struct vbi_worker *worker = ep->conn.worker;
    return (len <= vbi_bounce_max(&worker->bounces) || len < ep->conn.fast.direct_bytes) &&
           !(op->mem && len >= worker->tuning.zero_copy_bytes);
}

/* Inlined behind so many checks, it would be compiled for size. */
static VBI_NEVER_INLINE bool post_copy(struct vbi_conn *conn, const void *buf, size_t len,
                                       bool has_more)
{
    /* A doorbell is short beside the copy of a long message, and the peer can start on it. */
    conn->worker->has_more = has_more && len <= VBI_BOUNCE_SMALL_BYTES;
    bool is_sent = vbi_send_copy(conn, VBI_USER_STREAM, (struct iovec){0}, buf, len);
    conn->worker->has_more = false;
    return is_sent;
}

static VBI_ALWAYS_INLINE bool post(vb_ep *ep, const void *buf, size_t len, const vb_op *op)
{
    struct vbi_conn *conn = &ep->conn;
    if (!vbi_is_host_buffer(conn, buf, len) || vbi_is_signalled(conn->worker) ||
        (op->mem && !vbi_ep_can_use(ep, op->mem, buf, len)))
        return false;
    if (vbi_may_send_short(conn, len))
        return vbi_send_short(conn, buf, len, op->flags & VB_MORE) == 0;
    if (vbi_may_send_inline(conn, VBI_USER_STREAM, len))
        return vbi_send_inline(conn, VBI_USER_STREAM, buf, len, op->flags & VB_MORE) == 0;
    if (conn->fast.direct_bytes && is_copied(ep, len, op) &&
        vbi_send_direct(conn, VBI_USER_STREAM, buf, len))
        return true;
    return is_copied(ep, len, op) && post_copy(conn, buf, len, op->flags & VB_MORE);
}

/* A send without VB_MORE starts what earlier calls held back, on any transport. */
static inline bool must_ring(const struct vbi_worker *worker, const vb_op *op)
{
    return worker->owes_doorbell && !(op->flags & VB_MORE);
}

/* Whether the message has been posted, with its event if it has one. */
static VBI_NEVER_INLINE bool send_at_once(vb_ep *ep, const void *buf, size_t len, const vb_op *op)
{
    struct vbi_conn *conn = &ep->conn;
    if (len > VBI_BOUNCE_SMALL_BYTES && conn->in_flight.bounces >= VBI_BOUNCES_IN_CACHE) {
        vbi_worker_poll(conn->worker, VBI_DRAIN_SENDS);
        vbi_worker_run(conn->worker);
    }
    if (!vbi_is_untagged(op) ||
        !(vbi_is_quiet(op) || (vbi_has_event(op) && vbi_prepare_record(conn, VBI_OPEN_OTHERS))) ||
        !post(ep, buf, len, op))
        return false;
    if (must_ring(conn->worker, op))
        vbi_worker_ring(conn->worker);
    if (vbi_has_event(op))
        vbi_record_done(conn, op->user);
    return true;
}

/*
 * A program that never polls while it posts would queue behind the first full send queue, and then
 * keep that backlog topped up for good. So a send first looks for room and credits that have come.
 */
static bool send_after_polling(vb_ep *ep, const void *buf, size_t len, const vb_op *op)
{
    if (!vbi_is_untagged(op) || ep->conn.state != VBI_ESTABLISHED || !is_copied(ep, len, op))
        return false;
    vbi_progress(ep->conn.worker);
    return send_at_once(ep, buf, len, op);
}

static VBI_NEVER_INLINE int send_recorded(vb_ep *ep, const void *buf, size_t len, const vb_op *op)
{
    if (vbi_asks_for_tag(op))
        return vbi_send_tagged(ep, "vb_send()", buf, len, op);
    if (send_after_polling(ep, buf, len, op ? op : &no_options))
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
    return send_at_once(ep, buf, len, op ? op : &no_options) ? 0 : send_recorded(ep, buf, len, op);
}

/*
 * The favoured thread calls the next three with the lock, and they leave it. No function from here
 * on is inlined, so that each case saves only the registers that it needs.
 */
static VBI_NEVER_INLINE int send_any(vb_ep *ep, const void *buf, size_t len, const vb_op *op)
{
    bool is_sent = send_at_once(ep, buf, len, op ? op : &no_options);
    vbi_lock_leave_favoured();
    return is_sent ? 0 : send_entering(ep, buf, len, op);
}

static VBI_NEVER_INLINE int send_directly(vb_ep *ep, const void *buf, size_t len)
{
    if (!vbi_send_direct(&ep->conn, VBI_USER_STREAM, buf, len))
        return send_any(ep, buf, len, NULL);
    vbi_lock_leave_favoured();
    return 0;
}

static VBI_NEVER_INLINE int send_directly_with_options(vb_ep *ep, const void *buf, size_t len,
                                                       const vb_op *op)
{
    if (!vbi_send_direct(&ep->conn, VBI_USER_STREAM, buf, len))
        return send_any(ep, buf, len, op);
    if (vbi_has_event(op))
        vbi_record_done(&ep->conn, op->user);
    vbi_lock_leave_favoured();
    return 0;
}

static VBI_NEVER_INLINE int send_with_options(vb_ep *ep, const void *buf, size_t len,
                                              const vb_op *op)
{
    struct vbi_thread *self = vbi_self;
    if (VBI_UNLIKELY(!ep) || !vbi_worker_enter_favoured(ep->conn.worker))
        return send_entering(ep, buf, len, op);
    struct vbi_conn *conn = &ep->conn;
    if (VBI_UNLIKELY(!vbi_needs_no_check(conn, buf) || vbi_is_signalled(conn->worker)) ||
        !vbi_is_untagged(op) || op->mem || must_ring(conn->worker, op))
        return send_any(ep, buf, len, op);
    bool has_event = vbi_has_event(op);
    if (has_event ? !vbi_may_record(conn, VBI_OPEN_OTHERS) : !vbi_is_quiet(op))
        return send_any(ep, buf, len, op);
    if (!vbi_may_send_short(conn, len))
        return send_directly_with_options(ep, buf, len, op);
    vbi_send_short(conn, buf, len, op->flags & VB_MORE);
    if (has_event) /* Only now, so that it does not delay the message. */
        vbi_record_done(conn, op->user);
    vbi_lock_leave_as(self);
    return 0;
}

int vb_send(vb_ep *ep, const void *buf, size_t len, const vb_op *op)
{
    if (op)
        return send_with_options(ep, buf, len, op);
    struct vbi_thread *self = vbi_self;
    struct vbi_worker *worker = VBI_LIKELY(ep) ? ep->conn.worker : NULL;
    if (VBI_UNLIKELY(!ep) || !vbi_worker_enter_favoured(worker))
        return send_entering(ep, buf, len, NULL);
    if (VBI_UNLIKELY(!vbi_needs_no_check(&ep->conn, buf) || vbi_is_signalled(worker) ||
                     worker->owes_doorbell))
        return send_any(ep, buf, len, NULL);
    if (!vbi_may_send_short(&ep->conn, len))
        return send_directly(ep, buf, len);
    int rc = vbi_send_short(&ep->conn, buf, len, false);
    vbi_lock_leave_as(self);
    return rc;
}

/* These paths neither allocate nor register memory. */
static bool post_without_waiting(struct vbi_conn *conn, const void *buf, size_t len)
{
    if (vbi_is_signalled(conn->worker) || conn->worker->owes_doorbell)
        return false;
    if (vbi_may_send_short(conn, len))
        return vbi_send_short(conn, buf, len, false) == 0;
    if (vbi_may_send_inline(conn, VBI_USER_STREAM, len))
        return vbi_send_inline(conn, VBI_USER_STREAM, buf, len, false) == 0;
    return len < VBI_COPY_LONG_BYTES && vbi_send_direct(conn, VBI_USER_STREAM, buf, len);
}

int vb_try_send(vb_ep *ep, const void *buf, size_t len)
{
    if (!ep || !buf || !vbi_worker_enter_favoured(ep->conn.worker))
        return vbi_again();
    bool is_sent = post_without_waiting(&ep->conn, buf, len);
    vbi_lock_leave_favoured();
    return is_sent ? 0 : vbi_again();
}
