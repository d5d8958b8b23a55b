#include "endpoint/submit.h"

#include "base/settings.h"
#include "transport/post.h"
#include "transport/wait.h"

#include <inttypes.h>
#include <stdlib.h>
#include <verbena/transfer.h>

#define BINDS_NS (10 * VBI_US)

int vbi_call_begin(struct vbi_call *call, const char *name, vb_ep *ep, enum vbi_op_kind kind,
                   const vb_op *options, uint32_t known_flags)
{
    int rc = vbi_ep_check(ep, name);
    if (rc == 0)
        rc = VBI_READ_OPTIONS(&call->options, options, known_flags, vb_op);
    if (rc < 0)
        return rc;
    uint32_t flags = call->options.flags;
    if (flags & (VB_QUIET | VB_MORE) && !(flags & VB_ASYNC))
        return vbi_fail(VB_EINVAL, "options", "%s takes VB_QUIET and VB_MORE only with VB_ASYNC",
                        name);
    call->ep = ep;
    vbi_op_init(&call->op, kind);
    call->op.flags = flags;
    call->op.user = call->options.user;
    call->op.operand = call->options.value;
    return 0;
}

static int check_range(const struct vbi_call *call, const void *base, size_t len)
{
    const vb_mem *mem = call->options.mem;
    if (len && !base)
        return vbi_fail(VB_EINVAL, "argument", "a buffer of %zu bytes is at NULL", len);
    if (!mem || !len)
        return 0;
    if (mem->region.domain != call->ep->ctx->engine.domain)
        return vbi_fail(
            VB_EINVAL, "argument",
            "the region belongs to another context; open this one with that as `share`");
    if (!vbi_region_holds(&mem->region, base, len))
        return vbi_fail(
            VB_ERANGE, "bounds",
            "the %zu bytes at %p do not lie within the region, which is %zu bytes at %p", len, base,
            mem->region.len, (void *)mem->region.base);
    return 0;
}

int vbi_call_buffer(struct vbi_call *call, const void *buf, size_t len)
{
    struct vbi_op *op = &call->op;
    const struct iovec whole = {(void *)buf, len};
    const struct iovec *parts = op->flags & VB_IOV ? buf : &whole;
    size_t count = op->flags & VB_IOV ? len : 1;
    if (count && !parts)
        return vbi_fail(VB_EINVAL, "argument", "a list of %zu buffers is at NULL", count);
    for (size_t i = 0; i < count; i++) {
        int rc = check_range(call, parts[i].iov_base, parts[i].iov_len);
        if (rc < 0)
            return rc;
        op->len += VBI_MIN(parts[i].iov_len, VB_MESSAGE_MAX + 1);
        if (op->len > VB_MESSAGE_MAX && op->kind != VBI_OP_RECV)
            return vbi_fail(VB_ELIMIT, "message-size",
                            "one operation moves at most %" PRIu64 " bytes", VB_MESSAGE_MAX);
    }
    if (count == 1) {
        op->span.base = parts[0].iov_base;
        op->span.len = parts[0].iov_len;
        op->mem = call->options.mem;
    } else if (count) {
        op->span.iov = parts;
        op->span.iov_count = count;
    }
    return 0;
}

static vb_ep *carrier_of(vb_ep *ep, const struct vbi_op *op)
{
    return ep->sender && op->kind != VBI_OP_RECV ? ep->sender : ep;
}

struct vbi_conn *vbi_ep_submit(vb_ep *ep, struct vbi_op *op)
{
    struct vbi_conn *conn = &carrier_of(ep, op)->conn;
    if (VBI_UNLIKELY(conn->state == VBI_CONNECTING))
        vbi_ep_use(ep);
    if (VBI_UNLIKELY(ep->kind))
        ep->kind->submit(ep, op);
    else
        vbi_conn_submit(conn, op);
    return conn;
}

/* Binds take a card a moment. Only then can the peer hear of the message, and read it unaided. */
static void await_binds(struct vbi_conn *conn)
{
    const struct vbi_list *pending = &conn->streams[VBI_USER_STREAM].pending;
    int64_t until = vbi_now() + BINDS_NS;
    do
        vbi_engine_drain_sends(conn->engine);
    while (!vbi_list_empty(pending) && vbi_now() < until);
}

static int run_async(struct vbi_call *call)
{
    const struct vbi_op *record = &call->op;
    vb_ep *carrier = carrier_of(call->ep, record);
    struct vbi_conn *conn = &carrier->conn;
    struct vbi_engine *engine = conn->engine;
    bool is_receive = record->kind == VBI_OP_RECV;
    int rc = vbi_conn_failure(conn)->code;
    if (rc < 0 && (!is_receive || vbi_list_empty(&conn->streams[0].inbox)))
        return vbi_ep_raise(carrier, rc);
    /* Refused now, it leaves no hole among the operations that were accepted. */
    rc = conn->peer_card_count ? vbi_conn_check(conn, record) : 0;
    if (rc < 0)
        return rc;
    if (conn->async_open[is_receive] >= conn->depth) {
        conn->was_full[is_receive] = true;
        vbi_ring_doorbells(engine);
        return vbi_again();
    }
    /* The list of buffers is copied, so that only the buffers need outlast the call. */
    size_t list_bytes = record->span.iov_count * sizeof(struct iovec);
    struct vbi_op *op = malloc(sizeof *op + list_bytes);
    if (!op)
        return vbi_no_memory();
    *op = *record;
    if (list_bytes)
        op->span.iov = memcpy(op + 1, record->span.iov, list_bytes);
    rc = vbi_loans_extend(&engine->loans, op);
    if (rc < 0) {
        free(op);
        return rc;
    }
    vbi_op_hold_buffer(engine, op);
    bool has_more = engine->holds_doorbell = op->flags & VB_MORE;
    engine->awaits_binds = false;
    vbi_ep_submit(call->ep, op);
    engine->holds_doorbell = false;
    if (!has_more)
        vbi_ring_doorbells(engine);
    if (VBI_UNLIKELY(engine->awaits_binds) && !has_more)
        await_binds(conn);
    return 0;
}

/* Whether it can be dropped with no harm to its endpoint. A rank's has no links to stop yet. */
static bool has_not_begun(const struct vbi_op *op)
{
    if (op->kind == VBI_OP_RECV)
        return !op->is_matched;
    return op->stream == VBI_USER_STREAM && op->conn->rank >= 0 &&
           op->conn->state == VBI_CONNECTING;
}

void vbi_op_withdraw(struct vbi_op *op, int code)
{
    if (op->is_finished)
        return;
    if (has_not_begun(op)) {
        vbi_op_finish(op, code);
        return;
    }
    if (op->stream == VBI_USER_STREAM)
        vbi_conn_fail(op->conn, code);
    else
        vbi_conn_end(op->conn, code, NULL);
    vbi_engine_attend(op->conn->engine);
}

static int explain_timeout(const struct vbi_call *call)
{
    const struct vbi_conn *conn = call->op.conn;
    if (call->op.kind == VBI_OP_RECV && !call->op.is_matched)
        return vbi_fail(VB_ETIMEDOUT, "timeout", "no message came from %s within %u ms", conn->peer,
                        call->options.timeout_ms);
    if (has_not_begun(&call->op))
        return vbi_fail(VB_ETIMEDOUT, "timeout",
                        "%s was not connected within %u ms, so the call did nothing", conn->peer,
                        call->options.timeout_ms);
    return vbi_fail(VB_ETIMEDOUT, "timeout",
                    "a transfer with %s did not finish within %u ms, and cannot be recalled; the "
                    "endpoint has failed",
                    conn->peer, call->options.timeout_ms);
}

static enum vbi_blocked_in blocked_in(const struct vbi_op *op)
{
    if (op->kind == VBI_OP_SEND || op->kind == VBI_OP_RECV)
        return op->kind == VBI_OP_SEND ? VBI_IN_SEND : VBI_IN_RECV;
    if (op->kind == VBI_OP_FLUSH)
        return op->is_issued ? VBI_IN_FLUSH_OF_RECEIVES : VBI_IN_FLUSH;
    return VBI_IN_ONE_SIDED;
}

int vbi_call_run(struct vbi_call *call)
{
    struct vbi_engine *engine = &call->ep->ctx->engine;
    if (VBI_UNLIKELY(atomic_load_explicit(&engine->has_mail, memory_order_relaxed)))
        vbi_progress(engine);
    struct vbi_op *op = &call->op;
    if (op->flags & VB_ASYNC)
        return run_async(call);

    struct vbi_conn *conn = vbi_ep_submit(call->ep, op);
    vbi_ring_doorbells(engine);
    struct vbi_wait wait = {.timeout_ns = call->options.timeout_ms * VBI_MS,
                            .call = {.awaited = conn, .is_timed = call->options.timeout_ms},
                            .takes_in = op->kind != VBI_OP_RECV};
    while (!op->is_finished) {
        wait.call.in = blocked_in(op);
        int rc = vbi_wait(engine, &wait);
        if (rc == 0 || op->is_finished)
            continue;
        if (!wait.has_deadlocked)
            rc = vbi_deadlock_annotate(&wait.call, explain_timeout(call));
        bool is_harmless = has_not_begun(op);
        vbi_op_withdraw(op, rc);
        if (is_harmless)
            return rc;
    }
    return op->status ? vbi_ep_raise(vbi_ep_of(conn), op->status) : 0;
}
