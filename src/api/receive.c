/* vb_recv(), which takes the fast path where it can, and the other untagged receives. */
#include "api/device_buffers.h"
#include "api/fast_options.h"
#include "api/tagged.h"
#include "protocol/fast_events.h"
#include "protocol/fast_path.h"
#include "protocol/loans.h"
#include "protocol/match.h"
#include "protocol/wait.h"

#include <verbena/multicast.h>
#include <verbena/transfer.h>

static int receive_tagged(vb_ep *ep, void *buf, size_t capacity, size_t *len, const vb_op *op)
{
    vb_envelope envelope = {0};
    int rc = vbi_receive_tagged(ep, "vb_recv()", false, buf, capacity, &envelope, op);
    if (len)
        *len = envelope.len;
    return rc;
}

static int begin(struct vbi_call *call, const char *name, vb_ep *ep, void *buf, size_t capacity,
                 const vb_op *op)
{
    VBI_TRY(
        vbi_call_begin(call, name, ep, VBI_OP_RECV, op, VB_ASYNC | VB_QUIET | VB_IOV | VB_ALLOC));
    VBI_TRY(vbi_check_untagged(call));
    return vbi_call_room(call, buf, capacity);
}

static int run(struct vbi_call *call, size_t *len)
{
    int rc = vbi_call_run(call);
    if (len && !(call->op.flags & VB_ASYNC) && (rc == 0 || rc == VB_ERANGE))
        *len = call->op.len;
    return rc;
}

static VBI_NEVER_INLINE int receive_recorded(vb_ep *ep, void *buf, size_t capacity, size_t *len,
                                             const vb_op *op, const struct vbi_wait *spun)
{
    if (vbi_asks_for_tag(op))
        return receive_tagged(ep, buf, capacity, len, op);
    struct vbi_call call;
    VBI_TRY(begin(&call, "vb_recv()", ep, buf, capacity, op));
    call.spun = spun;
    return run(&call, len);
}

static int receive_queued(vb_ep *ep, void *buf, size_t capacity, size_t *len, const vb_op *op)
{
    struct vbi_msg *msg =
        VBI_FIRST(&ep->conn.streams[VBI_USER_STREAM].unexpected, struct vbi_msg, node);
    /* Taking a message that vb_poll() has passed over may uncover an event. */
    if (VBI_UNLIKELY(!msg || msg->type != VBI_EAGER || msg->len > capacity || msg->is_reported ||
                     (ep->conn.events.is_paused && vbi_conn_failure(&ep->conn)->code) ||
                     ep->conn.worker->owes_doorbell))
        return receive_recorded(ep, buf, capacity, len, op, NULL);
    vbi_copy(buf, msg->body, msg->len);
    if (len)
        *len = msg->len;
    vbi_msg_consume(msg);
    vbi_worker_run(ep->conn.worker);
    return 0;
}

static inline bool is_first_receive(const vb_ep *ep)
{
    return vbi_list_empty(&ep->conn.streams[VBI_USER_STREAM].expected);
}

static inline bool may_write(const vb_ep *ep, const void *buf, size_t capacity, const vb_op *op)
{
    return !op->mem ||
           (vbi_ep_can_use(ep, op->mem, buf, capacity) && !vbi_mem_is_read_only(op->mem));
}

/* Whether vbi_record_receive() can take it, given a record and a buffer in host memory. */
static inline bool is_plain_async(const vb_ep *ep, const void *buf, size_t capacity,
                                  const vb_op *op)
{
    const struct vbi_conn *conn = &ep->conn;
    return op->flags == VB_ASYNC && conn->fast.link && vbi_loans_are_none(&conn->worker->loans) &&
           may_write(ep, buf, capacity, op);
}

static inline bool is_plain(const vb_ep *ep, const void *buf, size_t capacity, const vb_op *op)
{
    return !op || (vbi_is_untagged(op) && !op->flags && may_write(ep, buf, capacity, op));
}

static inline int give_length(int64_t got, size_t *len)
{
    if (len)
        *len = got;
    return 0;
}

static int receive_async(struct vbi_conn *conn, void *buf, size_t capacity, const vb_op *op)
{
    vbi_record_receive(conn, buf, capacity, op->mem, op->user);
    vbi_background_expect(conn->worker);
    vbi_match(&conn->streams[VBI_USER_STREAM]);
    vbi_worker_run(conn->worker);
    vbi_worker_ring(conn->worker);
    return 0;
}

static VBI_NEVER_INLINE int receive_any(vb_ep *ep, void *buf, size_t capacity, size_t *len,
                                        const vb_op *op)
{
    if (len)
        *len = 0;
    vbi_clear_allocated(buf, capacity, op);
    VBI_ENTER_EP(ep, "vb_recv()");
    if (!vbi_is_host_buffer(&ep->conn, buf, capacity))
        return receive_recorded(ep, buf, capacity, len, op, NULL);
    if (op && vbi_is_untagged(op) && is_plain_async(ep, buf, capacity, op) &&
        vbi_prepare_record(&ep->conn, VBI_OPEN_RECEIVES))
        return receive_async(&ep->conn, buf, capacity, op);
    if (VBI_UNLIKELY(!is_first_receive(ep) || ep->conn.close_state != VBI_OPEN ||
                     !is_plain(ep, buf, capacity, op)))
        return receive_recorded(ep, buf, capacity, len, op, NULL);
    struct vbi_conn *conn = &ep->conn;
    struct vbi_expected_frame frame = {.body = buf, .capacity = capacity};
    /* With no record, it would lose its message to a poll of another thread's. */
    uint32_t timeout_ms = op ? op->timeout_ms : 0;
    struct vbi_wait wait = {.name = "vb_recv()",
                            .timeout_ns = timeout_ms * VBI_MS,
                            .call = {.awaited = conn, .in = VBI_IN_RECV, .is_timed = timeout_ms},
                            .keeps_lock = true};
    while (vbi_list_empty(&conn->streams[VBI_USER_STREAM].unexpected) &&
           conn->state == VBI_ESTABLISHED && !conn->end.abort.code) {
        vbi_review_fast_receive(conn);
        bool is_fast = vbi_may_receive_fast(conn) && conn->worker->polls_to_full;
        conn->worker->polls_to_full -= is_fast;
        int64_t got = is_fast ? vbi_receive_fast(conn, &frame) : VBI_GOT_NOTHING_HERE;
        if (got >= 0)
            return give_length(got, len);
        bool found = got == VBI_GOT_OTHER;
        if (got == VBI_GOT_NOTHING_HERE || vbi_is_signalled(conn->worker))
            found |= vbi_progress(conn->worker) > 0;
        vbi_worker_run(conn->worker);
        int rc = vbi_wait_after_poll(conn->worker, &wait, found);
        if (VBI_UNLIKELY(rc == VB_EAGAIN || (rc == VB_ETIMEDOUT && !wait.has_deadlocked)))
            return receive_recorded(ep, buf, capacity, len, op, &wait);
        if (VBI_UNLIKELY(rc < 0))
            return rc;
    }
    return receive_queued(ep, buf, capacity, len, op);
}

/* The favoured thread calls these with the lock, and they leave it. */
static VBI_ALWAYS_INLINE int receive_favoured(vb_ep *ep, void *buf, size_t capacity, size_t *len,
                                              const vb_op *op, struct vbi_thread *self)
{
    if (!vbi_may_receive_fast(&ep->conn) || VBI_UNLIKELY(!vbi_needs_no_check(&ep->conn, buf))) {
        vbi_lock_leave_as(self);
        return receive_any(ep, buf, capacity, len, op);
    }
    struct vbi_expected_frame frame = {.body = buf, .capacity = capacity};
    int64_t got = vbi_receive_fast(&ep->conn, &frame);
    if (VBI_LIKELY(got >= 0)) {
        vbi_lock_leave_as(self);
        return give_length(got, len);
    }
    vbi_worker_run(ep->conn.worker);
    vbi_lock_leave_as(self);
    return receive_any(ep, frame.body, frame.capacity, len, op);
}

static VBI_NEVER_INLINE int receive_blocking(vb_ep *ep, void *buf, size_t capacity, size_t *len,
                                             const vb_op *op)
{
    if (is_plain(ep, buf, capacity, op))
        return receive_favoured(ep, buf, capacity, len, op, vbi_self);
    vbi_lock_leave_favoured();
    return receive_any(ep, buf, capacity, len, op);
}

/* No function from here on is inlined, so that each case saves only the registers that it needs. */
static VBI_NEVER_INLINE int receive_with_options(vb_ep *ep, void *buf, size_t capacity, size_t *len,
                                                 const vb_op *op)
{
    if (VBI_UNLIKELY(!ep) || !vbi_worker_enter_favoured(ep->conn.worker))
        return receive_any(ep, buf, capacity, len, op);
    struct vbi_conn *conn = &ep->conn;
    if (!vbi_is_untagged(op) || !is_plain_async(ep, buf, capacity, op) ||
        !vbi_needs_no_check(conn, buf) || !vbi_may_record(conn, VBI_OPEN_RECEIVES) ||
        !vbi_background_expects(conn->worker) || conn->worker->owes_doorbell ||
        !vbi_list_empty(&conn->streams[VBI_USER_STREAM].unexpected))
        return receive_blocking(ep, buf, capacity, len, op);
    vbi_record_receive(conn, buf, capacity, op->mem, op->user);
    vbi_lock_leave_favoured();
    return give_length(0, len);
}

int vb_recv(vb_ep *ep, void *buf, size_t capacity, size_t *len, const vb_op *op)
{
    if (op)
        return receive_with_options(ep, buf, capacity, len, op);
    struct vbi_thread *self = vbi_self;
    if (VBI_UNLIKELY(!ep) || !vbi_worker_enter_favoured(ep->conn.worker))
        return receive_any(ep, buf, capacity, len, NULL);
    return receive_favoured(ep, buf, capacity, len, NULL, self);
}

int vb_multicast_recv(vb_ep *ep, void *buf, size_t capacity, size_t *len, vb_source *source,
                      const vb_op *op)
{
    static const char name[] = "vb_multicast_recv()";
    if (len)
        *len = 0;
    vbi_clear_allocated(buf, capacity, op);
    VBI_ENTER_EP(ep, name);
    if (!ep->conn.is_multicast)
        return vbi_fail(VB_EINVAL, "argument",
                        "the endpoint of %s is no multicast membership; use vb_recv()",
                        ep->conn.peer);
    struct vbi_call call;
    VBI_TRY(begin(&call, name, ep, buf, capacity, op));
    call.op.flags |= source ? VBI_WANTS_SOURCE : 0;
    call.op.source = source;
    return run(&call, len);
}

int vb_recv_notification(vb_ep *ep, uint64_t *value, const vb_op *op)
{
    static const char name[] = "vb_recv_notification()";
    VBI_ENTER_EP(ep, name);
    if (ep->conn.is_multicast)
        return vbi_fail(VB_ENOTSUP, "unsupported",
                        "multicast has no puts, and so no notifications");
    struct vbi_call call;
    VBI_TRY(vbi_call_begin(&call, name, ep, VBI_OP_RECV, op, VB_ASYNC));
    VBI_TRY(vbi_check_untagged(&call));
    VBI_TRY(vbi_check_host_buffer(ep->conn.worker->domain, value, sizeof *value, name));
    call.op.flags |= VB_NOTIFY;
    call.op.span = (struct vbi_span){.base = (uint8_t *)value, .len = value ? sizeof *value : 0};
    return vbi_call_run(&call);
}
