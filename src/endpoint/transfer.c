/* The public calls that move data. Short messages take a path of their own, with no record. */
#include "base/settings.h"
#include "endpoint/submit.h"
#include "transport/inbox.h"
#include "transport/outbox.h"
#include "transport/wait.h"

#include <inttypes.h>
#include <verbena/transfer.h>

enum {
    ASYNC_FLAGS = VB_ASYNC | VB_QUIET | VB_MORE,
    WORD_BYTES = 8
};

static inline bool is_short(const vb_ep *ep, const void *buf, size_t len)
{
    return ep && buf && len < ep->conn.fast_bytes && ep->forks == vbi_forks &&
           !atomic_load_explicit(&ep->conn.engine->has_mail, memory_order_relaxed);
}

/* A call that yields no event needs no record once its message is posted. */
static inline bool send_short_quietly(vb_ep *ep, const void *buf, size_t len, const vb_op *op)
{
    if (op->size != sizeof *op || (op->flags && (op->flags & ~VB_MORE) != (VB_ASYNC | VB_QUIET)))
        return false;
    struct vbi_engine *engine = ep->conn.engine;
    engine->holds_doorbell = op->flags & VB_MORE;
    bool is_sent = vbi_send_short(&ep->conn, VBI_USER_STREAM, buf, len);
    engine->holds_doorbell = false;
    return is_sent;
}

/*
 * A program that never polls while it posts would queue behind the first full send queue, and then
 * keep that backlog topped up for good. So a quiet send first looks for room that has come free.
 */
static bool send_short_after_polling(vb_ep *ep, const void *buf, size_t len, const vb_op *op)
{
    if (!ep || !op || ep->forks != vbi_forks || ep->conn.state != VBI_ESTABLISHED ||
        op->size != sizeof *op || (op->flags & ~VB_MORE) != (VB_ASYNC | VB_QUIET) ||
        len >= (ep->conn.fast_bytes ? ep->conn.fast_bytes : VBI_INLINE_MAX))
        return false;
    vbi_progress(ep->conn.engine);
    return is_short(ep, buf, len) && send_short_quietly(ep, buf, len, op);
}

__attribute__((noinline)) static int send_any(vb_ep *ep, const void *buf, size_t len,
                                              const vb_op *op)
{
    if (send_short_after_polling(ep, buf, len, op))
        return 0;
    struct vbi_call call;
    int rc = vbi_call_begin(&call, "vb_send()", ep, VBI_OP_SEND, op, ASYNC_FLAGS | VB_IOV);
    if (rc == 0)
        rc = vbi_call_buffer(&call, buf, len);
    return rc < 0 ? rc : vbi_call_run(&call);
}

int vb_send(vb_ep *ep, const void *buf, size_t len, const vb_op *op)
{
    if (VBI_LIKELY(is_short(ep, buf, len)) &&
        (op ? send_short_quietly(ep, buf, len, op)
            : vbi_send_short(&ep->conn, VBI_USER_STREAM, buf, len)))
        return 0;
    return send_any(ep, buf, len, op);
}

__attribute__((noinline)) static int recv_any(vb_ep *ep, void *buf, size_t capacity, size_t *len,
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

int vb_recv(vb_ep *ep, void *buf, size_t capacity, size_t *len, const vb_op *op)
{
    if (VBI_UNLIKELY(op || !ep || !buf || ep->forks != vbi_forks || ep->conn.is_closing ||
                     !vbi_list_empty(&ep->conn.streams[VBI_USER_STREAM].receives)))
        return recv_any(ep, buf, capacity, len, op);
    struct vbi_conn *conn = &ep->conn;
    struct vbi_list *inbox = &conn->streams[VBI_USER_STREAM].inbox;
    if (vbi_list_empty(inbox)) {
        struct vbi_wait wait = {.awaited = conn};
        while (conn->state == VBI_ESTABLISHED && vbi_list_empty(inbox))
            vbi_wait(conn->engine, &wait);
    }
    struct vbi_msg *msg = VBI_FIRST(inbox, struct vbi_msg, node);
    if (VBI_UNLIKELY(!msg || !vbi_msg_is_whole(msg) || msg->len > capacity || msg->is_reported))
        return recv_any(ep, buf, capacity, len, op);
    vbi_copy_short(buf, msg->body, msg->len);
    if (len)
        *len = msg->len;
    vbi_unlist(&msg->node);
    vbi_msg_consume(msg);
    return 0;
}

static int aim(struct vbi_call *call, const void *key, uint32_t right, uint64_t offset)
{
    if (call->ep->kind)
        return vbi_fail(VB_ENOTSUP, "unsupported",
                        "a multicast endpoint has no puts, gets or atomics");
    if (!key)
        return vbi_fail(VB_EINVAL, "key",
                        "the key is NULL; pass what the peer's vb_mem_key() gave");
    return vbi_key_locate(key, right, offset, call->op.len, &call->op.remote, &call->op.domain_id);
}

static int run_one_sided(struct vbi_call *call, const void *buf, size_t len, const void *key,
                         uint32_t right, uint64_t offset)
{
    int rc = vbi_call_buffer(call, buf, len);
    if (rc == 0)
        rc = aim(call, key, right, offset);
    return rc < 0 ? rc : vbi_call_run(call);
}

int vb_put(vb_ep *ep, const void *buf, size_t len, const void *key, uint64_t offset,
           const vb_op *op)
{
    struct vbi_call call;
    int rc =
        vbi_call_begin(&call, "vb_put()", ep, VBI_OP_PUT, op, ASYNC_FLAGS | VB_IOV | VB_NOTIFY);
    return rc < 0 ? rc : run_one_sided(&call, buf, len, key, VB_MEM_PUT, offset);
}

int vb_get(vb_ep *ep, void *buf, size_t len, const void *key, uint64_t offset, const vb_op *op)
{
    struct vbi_call call;
    int rc = vbi_call_begin(&call, "vb_get()", ep, VBI_OP_GET, op, ASYNC_FLAGS | VB_IOV);
    return rc < 0 ? rc : run_one_sided(&call, buf, len, key, VB_MEM_GET, offset);
}

static int run_atomic(struct vbi_call *call, uint64_t operand, uint64_t *old, const void *key,
                      uint64_t offset)
{
    call->op.operand = operand;
    call->op.len = WORD_BYTES;
    call->op.span.base = (uint8_t *)old;
    int rc = aim(call, key, VB_MEM_ATOMIC, offset);
    if (rc == 0 && call->op.remote.address % WORD_BYTES)
        return vbi_fail(VB_EINVAL, "alignment",
                        "an atomic's word must lie at a multiple of 8, and offset %" PRIu64
                        " of the region is %" PRIu64 " bytes past one",
                        offset, call->op.remote.address % WORD_BYTES);
    return rc < 0 ? rc : vbi_call_run(call);
}

int vb_fetch_add(vb_ep *ep, uint64_t addend, uint64_t *old, const void *key, uint64_t offset,
                 const vb_op *op)
{
    struct vbi_call call;
    int rc = vbi_call_begin(&call, "vb_fetch_add()", ep, VBI_OP_FETCH_ADD, op, ASYNC_FLAGS);
    return rc < 0 ? rc : run_atomic(&call, addend, old, key, offset);
}

int vb_compare_swap(vb_ep *ep, uint64_t expected, uint64_t desired, uint64_t *old, const void *key,
                    uint64_t offset, const vb_op *op)
{
    struct vbi_call call;
    int rc = vbi_call_begin(&call, "vb_compare_swap()", ep, VBI_OP_COMPARE_SWAP, op, ASYNC_FLAGS);
    call.op.desired = desired;
    return rc < 0 ? rc : run_atomic(&call, expected, old, key, offset);
}

int vb_flush(vb_ep *ep, const vb_op *op)
{
    struct vbi_call call;
    int rc = vbi_call_begin(&call, "vb_flush()", ep, VBI_OP_FLUSH, op, VB_ASYNC | VB_QUIET);
    return rc < 0 ? rc : vbi_call_run(&call);
}
