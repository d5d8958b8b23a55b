#include "api/submit.h"

#include "api/device_buffers.h"
#include "api/give_up.h"
#include "base/settings.h"
#include "protocol/loans.h"
#include "protocol/outcome.h"
#include "protocol/tagged.h"
#include "protocol/wait.h"

#include <verbena/transfer.h>

#define BINDS_NS (10 * VBI_US)

int vbi_call_begin(struct vbi_call *call, const char *name, vb_ep *ep, enum vbi_op_kind kind,
                   const vb_op *options, uint32_t known_flags)
{
    if (options && options->size == sizeof *options && !(options->flags & ~known_flags))
        call->options = *options;
    else if (options)
        VBI_TRY(VBI_READ_OPTIONS(&call->options, options, known_flags, vb_op));
    else
        call->options = (vb_op){0};
    uint32_t flags = call->options.flags;
    if (flags & (VB_QUIET | VB_MORE) && !(flags & VB_ASYNC))
        return vbi_fail(VB_EINVAL, "options", "%s takes VB_QUIET and VB_MORE only with VB_ASYNC",
                        name);
    call->ep = ep;
    call->name = name;
    call->spun = NULL;
    call->is_stopped = false;
    vbi_op_init(&call->op, kind);
    call->op.flags = flags;
    call->op.user = call->options.user;
    call->op.operand = call->options.value;
    return 0;
}

static VBI_ALWAYS_INLINE int check_range(const struct vbi_call *call, const void *base, size_t len)
{
    const vb_mem *mem = call->options.mem;
    if (len && !base)
        return vbi_fail(VB_EINVAL, "argument", "a buffer of %zu bytes is at NULL", len);
    if (!mem || !len)
        return 0;
    if (mem->region.domain != call->ep->ctx->worker.domain)
        return vbi_fail(
            VB_EINVAL, "argument",
            "the region belongs to another context; open this one with that as `share`");
    if (!vbi_region_holds(&mem->region, base, len))
        return vbi_fail(
            VB_ERANGE, "bounds",
            "the %zu bytes at %p do not lie within the region, which is %zu bytes at %p", len, base,
            mem->region.len, (void *)mem->region.base);
    bool is_written = call->op.kind == VBI_OP_RECV || call->op.kind == VBI_OP_GET;
    return is_written ? vbi_mem_check_writable(mem, base, len) : 0;
}

static VBI_ALWAYS_INLINE int set_buffers(struct vbi_call *call, const struct iovec *parts,
                                         size_t count)
{
    struct vbi_op *op = &call->op;
    for (size_t i = 0; i < count; i++) {
        VBI_TRY(check_range(call, parts[i].iov_base, parts[i].iov_len));
        op->len += VBI_MIN(parts[i].iov_len, VB_MESSAGE_MAX + 1);
        if (op->len > VB_MESSAGE_MAX && op->kind != VBI_OP_RECV)
            return vbi_fail(VB_ELIMIT, "message-size",
                            "one operation moves at most %" PRIu64 " bytes", VB_MESSAGE_MAX);
    }
    if (count == 1) {
        op->span.base = parts[0].iov_base;
        op->span.len = parts[0].iov_len;
    } else if (count) {
        op->span.iov = parts;
        op->span.iov_count = count;
    }
    op->mem = count ? call->options.mem : NULL;
    return call->ep->conn.checks_up_to ? vbi_op_find_device_memory(op, call->ep) : 0;
}

static VBI_NEVER_INLINE int set_list(struct vbi_call *call, const struct iovec *parts, size_t count)
{
    if (count && !parts)
        return vbi_fail(VB_EINVAL, "argument", "a list of %zu buffers is at NULL", count);
    return set_buffers(call, parts, count);
}

int vbi_call_buffer(struct vbi_call *call, const void *buf, size_t len)
{
    if (call->op.flags & VB_IOV)
        return set_list(call, buf, len);
    return set_buffers(call, &(struct iovec){(void *)buf, len}, 1);
}

int vbi_call_room(struct vbi_call *call, void *buf, size_t capacity)
{
    if (!(call->op.flags & VB_ALLOC))
        return vbi_call_buffer(call, buf, capacity);
    if (!buf || capacity || call->op.flags & VB_IOV || call->options.mem)
        return vbi_fail(VB_EINVAL, "argument",
                        "with VB_ALLOC, %s takes the address of a pointer and a capacity of 0, and "
                        "neither VB_IOV nor a region",
                        call->name);
    call->op.allocated = buf;
    return 0;
}

void vbi_op_init_private(struct vbi_op *op, enum vbi_op_kind kind, struct vbi_span span, size_t len)
{
    vbi_op_init(op, kind);
    op->stream = VBI_PRIVATE_STREAM;
    op->span = span;
    op->len = len;
}

static vb_ep *carrier_of(vb_ep *ep, const struct vbi_op *op)
{
    return ep->sender && op->kind != VBI_OP_RECV ? ep->sender : ep;
}

struct vbi_conn *vbi_ep_submit(vb_ep *ep, struct vbi_op *op)
{
    struct vbi_conn *conn = &carrier_of(ep, op)->conn;
    if (VBI_UNLIKELY(conn->state == VBI_CONNECTING) && !(op->flags & VBI_FROM_ANY_RANK))
        vbi_ep_use(ep);
    if (VBI_UNLIKELY(ep->kind))
        ep->kind->submit(ep, op);
    else
        vbi_conn_submit(conn, op);
    return conn;
}

/*
 * The program may make no further call for a while, so look for room that has come free. Binds take
 * a card a moment, and only then can the peer hear of a message and read it unaided.
 */
static void await_card(struct vbi_conn *conn)
{
    int64_t until = conn->worker->awaits_binds ? vbi_now() + BINDS_NS : 0;
    do {
        vbi_worker_poll(conn->worker, VBI_DRAIN_SENDS);
        vbi_worker_run(conn->worker);
    } while (until && vbi_listed(&conn->blocked_node) && vbi_now() < until);
}

/* Whether @op may yet succeed on a connection that has failed. */
static bool outlives_failure(struct vbi_conn *conn, const struct vbi_op *op)
{
    if (op->kind != VBI_OP_RECV)
        return false;
    if (op->flags & VB_NOTIFY)
        return !vbi_list_empty(&conn->notifications);
    if (op->flags & VB_TAGGED)
        return op->flags & VBI_FROM_ANY_RANK || vbi_tagged_has_match(conn, op);
    return !vbi_list_empty(&conn->streams[VBI_USER_STREAM].unexpected);
}

static VBI_ALWAYS_INLINE int admit_async(struct vbi_call *call)
{
    const struct vbi_op *record = &call->op;
    vb_ep *carrier = carrier_of(call->ep, record);
    struct vbi_conn *conn = &carrier->conn;
    unsigned kind = vbi_op_open_kind(record);
    int rc = vbi_conn_failure(conn)->code;
    if (rc < 0 && !outlives_failure(conn, record))
        return vbi_conn_raise(conn, rc);
    /* Refusing it now, and not in an event, leaves no gap among the accepted operations. */
    VBI_TRY(conn->terms.window ? vbi_conn_check(conn, record) : 0);
    if (conn->events.async_open[kind] >= conn->events.depth && kind != VBI_OPEN_TAGGED_RECEIVES) {
        conn->events.was_full[kind] = true;
        conn->events.is_plain = false;
        vbi_worker_ring(conn->worker);
        return vbi_again();
    }
    return 0;
}

int vbi_call_admit(struct vbi_call *call)
{
    return call->op.flags & VB_ASYNC ? admit_async(call) : 0;
}

static int run_async(struct vbi_call *call)
{
    const struct vbi_op *record = &call->op;
    struct vbi_conn *conn = &carrier_of(call->ep, record)->conn;
    struct vbi_worker *worker = conn->worker;
    VBI_TRY(admit_async(call));
    /* The list of buffers is copied, so that only the buffers need outlast the call. */
    size_t list_bytes = record->offsets ? 0 : record->span.iov_count * sizeof(struct iovec);
    struct vbi_op *op = malloc(sizeof *op + list_bytes);
    if (!op)
        return vbi_no_memory();
    *op = *record;
    if (list_bytes)
        op->span.iov = memcpy(op + 1, record->span.iov, list_bytes);
    int rc = vbi_loans_extend(&worker->loans, op);
    if (rc < 0) {
        free(op);
        return rc;
    }
    vbi_op_hold_buffer(worker, op);
    vbi_background_expect(worker);
    bool has_more = worker->has_more = op->flags & VB_MORE;
    worker->awaits_binds = false;
    vbi_ep_submit(call->ep, op);
    worker->has_more = false;
    if (!has_more)
        vbi_worker_ring(worker);
    if (VBI_UNLIKELY(vbi_listed(&conn->blocked_node)) && !has_more)
        await_card(conn);
    return 0;
}

/* Once posted, these finish as usual, so a loop of them would never notice an interrupt. */
static bool is_sure_to_block(const struct vbi_op *op, const struct vbi_worker *worker)
{
    if (op->kind == VBI_OP_SEND || op->kind == VBI_OP_PUT)
        return op->len > vbi_bounce_max(&worker->bounces);
    return op->kind != VBI_OP_RECV && op->kind != VBI_OP_FLUSH;
}

static enum vbi_blocked_in blocked_in(const struct vbi_op *op)
{
    if (op->stream == VBI_PRIVATE_STREAM)
        return VBI_IN_CONNECT_QP;
    if (op->kind == VBI_OP_SEND || op->kind == VBI_OP_RECV)
        return op->kind == VBI_OP_SEND ? VBI_IN_SEND : VBI_IN_RECV;
    if (op->kind == VBI_OP_FLUSH)
        return op->state == VBI_OP_AWAITS_RECEIVES ? VBI_IN_FLUSH_OF_RECEIVES : VBI_IN_FLUSH;
    return VBI_IN_ONE_SIDED;
}

static int await_outcome(struct vbi_call *call, struct vbi_conn *conn)
{
    struct vbi_worker *worker = conn->worker;
    struct vbi_op *op = &call->op;
    struct vbi_wait wait = {.name = call->name,
                            .timeout_ns = call->options.timeout_ms * VBI_MS,
                            .call = {.awaited = conn, .is_timed = call->options.timeout_ms},
                            .op = op,
                            .takes_in = op->kind != VBI_OP_RECV || op->stream != VBI_USER_STREAM ||
                                        op->flags & VB_NOTIFY};
    bool is_from_any = op->flags & VBI_FROM_ANY_RANK; /* So it depends on no one peer. */
    if (is_from_any)
        wait.call.awaited = NULL;
    if (call->spun)
        vbi_wait_resume(worker, &wait, call->spun);
    while (op->state != VBI_OP_DONE) {
        if (is_from_any)
            wait.takes_in = op->state == VBI_OP_EXPECTED;
        else
            wait.call.in = blocked_in(op);
        int rc = vbi_wait(worker, &wait);
        if (VBI_LIKELY(rc == 0))
            continue;
        call->is_stopped = wait.is_stopped;
        if (op->state != VBI_OP_DONE)
            return vbi_give_up(op, &wait, rc);
    }
    return vbi_op_result(op);
}

int vbi_call_run(struct vbi_call *call)
{
    struct vbi_worker *worker = &call->ep->ctx->worker;
    if (VBI_UNLIKELY(atomic_load_explicit(&worker->is_signalled, memory_order_relaxed)))
        vbi_progress(worker);
    struct vbi_op *op = &call->op;
    if (op->flags & VB_ASYNC)
        return run_async(call);
    if (VBI_UNLIKELY(vbi_interrupt_is_in_force(&worker->interrupt)) && is_sure_to_block(op, worker))
        return vbi_fail_interrupted(call->name);

    /* By the time that this thread resumes, the connection's last refusal may be another's. */
    struct vbi_error refusal = {0};
    op->refusal = &refusal;
    struct vbi_conn *conn = vbi_ep_submit(call->ep, op);
    vbi_worker_ring(worker);
    int rc = op->state == VBI_OP_DONE ? vbi_op_result(op) : await_outcome(call, conn);
    op->refusal = NULL;
    if (VBI_UNLIKELY(refusal.code))
        vbi_error_clear(&refusal);
    return rc;
}
