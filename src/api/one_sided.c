/* The public calls for one-sided operations. */
#include "api/one_sided.h"

#include "api/device_buffers.h"
#include "api/fast_options.h"
#include "protocol/fast_events.h"
#include "protocol/progress.h"
#include "protocol/put_run.h"

#include <verbena/transfer.h>

enum {
    FEW_PUTS = 2 /* or runs of them, whose completions a flush finds as it waits */
};

int vbi_call_remote(struct vbi_call *call, const void *key, uint32_t right, uint64_t offset)
{
    if (call->ep->kind)
        return vbi_fail(VB_ENOTSUP, "unsupported",
                        "a multicast endpoint has no puts, gets or atomics");
    if (!key)
        return vbi_fail(VB_EINVAL, "key",
                        "the key is NULL; pass what the peer's vb_mem_key() gave");
    return vbi_key_locate(key, right, offset, call->op.len, &call->op.remote, &call->op.owner);
}

static int run_one_sided(struct vbi_call *call, const void *buf, size_t len, const void *key,
                         uint32_t right, uint64_t offset)
{
    VBI_TRY(vbi_call_buffer(call, buf, len));
    VBI_TRY(vbi_call_remote(call, key, right, offset));
    return vbi_call_run(call);
}

/* Each put has a completion, and a wait would take only a few at a time. */
static void reap_puts(struct vbi_worker *worker)
{
    vbi_worker_ring(worker);
    vbi_worker_poll(worker, VBI_DRAIN_SENDS);
    vbi_progress_fully(worker); /* Or the progress thread would take the lock to do so. */
}

static bool may_put_inline(struct vbi_conn *conn, size_t len)
{
    if (!vbi_put_fits_inline(conn, len))
        return false;
    if (vbi_lane_has_room(conn->fast.link->lanes))
        return true;
    reap_puts(conn->worker); /* A program that only puts never polls. */
    return vbi_put_fits_inline(conn, len) && vbi_lane_has_room(conn->fast.link->lanes);
}

/* Whether the put has been posted, with its event if it has one. */
static bool put_at_once(vb_ep *ep, const void *buf, size_t len, const void *key, uint64_t offset,
                        const vb_op *op)
{
    struct vbi_conn *conn = &ep->conn;
    if (!vbi_is_host_buffer(conn, buf, len) || !key || vbi_is_signalled(conn->worker) ||
        !may_put_inline(conn, len))
        return false;
    if (!op)
        return vbi_put_inline(conn, buf, len, key, offset, false);
    if (!vbi_is_untagged(op) || (op->mem && !vbi_ep_can_use(ep, op->mem, buf, len)) ||
        !(vbi_is_quiet(op) || (vbi_has_event(op) && vbi_prepare_record(conn, VBI_OPEN_OTHERS))) ||
        !vbi_put_inline(conn, buf, len, key, offset, op->flags & VB_MORE))
        return false;
    if (vbi_has_event(op))
        vbi_record_done(conn, op->user);
    return true;
}

static VBI_NEVER_INLINE int put_entering(vb_ep *ep, const void *buf, size_t len, const void *key,
                                         uint64_t offset, const vb_op *op)
{
    VBI_ENTER_EP(ep, "vb_put()");
    if (put_at_once(ep, buf, len, key, offset, op))
        return 0;
    struct vbi_call call;
    VBI_TRY(vbi_call_begin(&call, "vb_put()", ep, VBI_OP_PUT, op,
                           VBI_ASYNC_FLAGS | VB_IOV | VB_NOTIFY));
    return run_one_sided(&call, buf, len, key, VB_MEM_PUT, offset);
}

/* The favoured thread calls this with the lock, which it leaves. */
static VBI_NEVER_INLINE int put_any(vb_ep *ep, const void *buf, size_t len, const void *key,
                                    uint64_t offset, const vb_op *op)
{
    bool is_posted = put_at_once(ep, buf, len, key, offset, op);
    vbi_lock_leave_favoured();
    return is_posted ? 0 : put_entering(ep, buf, len, key, offset, op);
}

static inline bool has_only(const vb_op *op, uint32_t flags)
{
    return op->size == sizeof *op && op->flags == flags &&
           !(op->tag | op->ignore | (uintptr_t)op->mem);
}

/* A sum takes one branch, where compilers give `||` two. */
static inline bool has_other_duties(const struct vbi_worker *worker)
{
    return (uint8_t)(vbi_is_signalled(worker) + worker->owes_doorbell);
}

/* @op, if there is one, asks for nothing but an event if it @has_event. */
static VBI_ALWAYS_INLINE int put_word(vb_ep *ep, const void *word, const void *key, uint64_t offset,
                                      const vb_op *op, bool has_event)
{
    struct vbi_thread *self = vbi_self;
    struct vbi_conn *conn = &ep->conn;
    struct vbi_worker *worker = conn->worker;
    if (VBI_UNLIKELY(!vbi_worker_enter_favoured(worker)))
        return put_entering(ep, word, VBI_WORD_BYTES, key, offset, op);
    if (VBI_UNLIKELY(!vbi_needs_no_check(conn, word) || !key || has_other_duties(worker)) ||
        !vbi_may_put_word(conn, key, offset) ||
        (has_event && VBI_UNLIKELY(!vbi_may_record(conn, VBI_OPEN_OTHERS))))
        return put_any(ep, word, VBI_WORD_BYTES, key, offset, op);
    if (has_event)
        vbi_record_done(conn, op->user);
    vbi_put_word(conn, word, key, offset);
    vbi_lock_leave_as(self);
    return 0;
}

/* Apart, so that vb_put() saves few registers. */
static VBI_NEVER_INLINE int put_otherwise(vb_ep *ep, const void *buf, size_t len, const void *key,
                                          uint64_t offset, const vb_op *op)
{
    if (ep && len == VBI_WORD_BYTES && op && has_only(op, VB_ASYNC))
        return put_word(ep, buf, key, offset, op, true);
    if (!ep || !vbi_worker_enter_favoured(ep->conn.worker))
        return put_entering(ep, buf, len, key, offset, op);
    return put_any(ep, buf, len, key, offset, op);
}

int vb_put(vb_ep *ep, const void *buf, size_t len, const void *key, uint64_t offset,
           const vb_op *op)
{
    if (VBI_LIKELY(ep && len == VBI_WORD_BYTES) && (!op || has_only(op, VB_ASYNC | VB_QUIET)))
        return put_word(ep, buf, key, offset, op, false);
    return put_otherwise(ep, buf, len, key, offset, op);
}

int vb_get(vb_ep *ep, void *buf, size_t len, const void *key, uint64_t offset, const vb_op *op)
{
    VBI_ENTER_EP(ep, "vb_get()");
    struct vbi_call call;
    VBI_TRY(vbi_call_begin(&call, "vb_get()", ep, VBI_OP_GET, op, VBI_ASYNC_FLAGS | VB_IOV));
    return run_one_sided(&call, buf, len, key, VB_MEM_GET, offset);
}

static int run_atomic(struct vbi_call *call, uint64_t operand, uint64_t *old, const void *key,
                      uint64_t offset)
{
    call->op.operand = operand;
    call->op.len = VBI_WORD_BYTES;
    call->op.span = (struct vbi_span){.base = (uint8_t *)old, .len = old ? VBI_WORD_BYTES : 0};
    VBI_TRY(vbi_check_host_buffer(call->ep->conn.worker->domain, old, VBI_WORD_BYTES, call->name));
    VBI_TRY(vbi_mem_check_writable(call->options.mem, old, call->op.span.len));
    VBI_TRY(vbi_call_remote(call, key, VB_MEM_ATOMIC, offset));
    if (call->op.remote.address % VBI_WORD_BYTES)
        return vbi_fail(VB_EINVAL, "alignment",
                        "an atomic's word must lie at a multiple of 8, and offset %" PRIu64
                        " of the region is %" PRIu64 " bytes past one",
                        offset, call->op.remote.address % VBI_WORD_BYTES);
    return vbi_call_run(call);
}

int vb_fetch_add(vb_ep *ep, uint64_t addend, uint64_t *old, const void *key, uint64_t offset,
                 const vb_op *op)
{
    VBI_ENTER_EP(ep, "vb_fetch_add()");
    struct vbi_call call;
    VBI_TRY(vbi_call_begin(&call, "vb_fetch_add()", ep, VBI_OP_FETCH_ADD, op, VBI_ASYNC_FLAGS));
    return run_atomic(&call, addend, old, key, offset);
}

int vb_compare_swap(vb_ep *ep, uint64_t expected, uint64_t desired, uint64_t *old, const void *key,
                    uint64_t offset, const vb_op *op)
{
    VBI_ENTER_EP(ep, "vb_compare_swap()");
    struct vbi_call call;
    VBI_TRY(
        vbi_call_begin(&call, "vb_compare_swap()", ep, VBI_OP_COMPARE_SWAP, op, VBI_ASYNC_FLAGS));
    call.op.desired = desired;
    return run_atomic(&call, expected, old, key, offset);
}

int vb_flush(vb_ep *ep, const vb_op *op)
{
    VBI_ENTER_EP(ep, "vb_flush()");
    struct vbi_call call;
    VBI_TRY(vbi_call_begin(&call, "vb_flush()", ep, VBI_OP_FLUSH, op, VB_ASYNC | VB_QUIET));
    if (ep->conn.in_flight.puts > FEW_PUTS)
        reap_puts(ep->conn.worker);
    return vbi_call_run(&call);
}
