#include "api/tagged.h"

#include "api/device_buffers.h"
#include "protocol/fast_path.h"
#include "protocol/tagged.h"

static int begin(struct vbi_call *call, const char *name, vb_ep *ep, enum vbi_op_kind kind,
                 const vb_op *op, uint32_t known_flags)
{
    VBI_TRY(vbi_call_begin(call, name, ep, kind, op, known_flags | VB_IOV | VB_TAGGED));
    if (ep->conn.is_multicast)
        return vbi_fail(VB_ENOTSUP, "unsupported",
                        "multicast messages have no tags; put one in the message, or join a "
                        "group for each kind");
    call->op.flags |= VB_TAGGED;
    call->op.tag = call->options.tag;
    call->op.ignore = call->options.ignore;
    return 0;
}

/* A send that yields no event needs no record if its message can be posted at once. */
static bool send_at_once(vb_ep *ep, const void *buf, size_t len, const vb_op *op)
{
    struct vbi_conn *conn = &ep->conn;
    struct vbi_worker *worker = conn->worker;
    if (!op || op->size != sizeof *op || op->mem || op->ignore ||
        !vbi_is_host_buffer(conn, buf, len) || !conn->fast.link ||
        atomic_load_explicit(&worker->is_signalled, memory_order_relaxed))
        return false;
    uint32_t flags = op->flags & ~VB_TAGGED;
    if ((flags && flags != (VB_ASYNC | VB_QUIET)) || len > conn->terms.max_message ||
        len + VBI_TAG_BYTES > vbi_bounce_max(&worker->bounces) ||
        !vbi_fits_one_frame(conn, len + VBI_TAG_BYTES))
        return false;
    struct vbi_stream *stream = &conn->streams[VBI_USER_STREAM];
    struct vbi_span span = {.base = (uint8_t *)buf};
    if (vbi_stream_send_tagged(stream, VBI_EAGER, op->tag, (struct iovec){0}, &span, len) < 0)
        return false;
    stream->sent += len;
    vbi_worker_ring(worker);
    return true;
}

int vbi_send_tagged(vb_ep *ep, const char *name, const void *buf, size_t len, const vb_op *op)
{
    if (send_at_once(ep, buf, len, op))
        return 0;
    struct vbi_call call;
    VBI_TRY(begin(&call, name, ep, VBI_OP_SEND, op, VBI_ASYNC_FLAGS));
    if (call.options.ignore)
        return vbi_fail(VB_EINVAL, "options", "%s sends the whole tag; .ignore is for receives",
                        name);
    VBI_TRY(vbi_call_buffer(&call, buf, len));
    return vbi_call_run(&call);
}

int vbi_receive_tagged(vb_ep *ep, const char *name, bool is_from_any, void *buf, size_t capacity,
                       vb_envelope *envelope, const vb_op *op)
{
    struct vbi_call call;
    struct vbi_op *record = &call.op;
    VBI_TRY(begin(&call, name, ep, VBI_OP_RECV, op, VB_ASYNC | VB_QUIET | VB_ALLOC));
    if (is_from_any && record->flags & VB_QUIET)
        return vbi_fail(VB_EINVAL, "options",
                        "a receive from any rank does not take VB_QUIET, since no one endpoint's "
                        "flush could wait for it; use its event");
    VBI_TRY(vbi_call_room(&call, buf, capacity));
    record->flags |= is_from_any ? VBI_FROM_ANY_RANK : 0;
    int rc = vbi_call_run(&call);
    if (record->flags & VB_ASYNC || !record->conn)
        return rc;
    if (envelope)
        *envelope = vbi_op_envelope(record);
    if (record->conn != &ep->conn)
        vbi_conn_drop(record->conn);
    return rc;
}

int vb_recv_tagged(vb_ep *ep, void *buf, size_t capacity, vb_envelope *envelope, const vb_op *op)
{
    if (envelope)
        *envelope = (vb_envelope){.rank = -1};
    vbi_clear_allocated(buf, capacity, op);
    VBI_ENTER_EP(ep, "vb_recv_tagged()");
    return vbi_receive_tagged(ep, "vb_recv_tagged()", false, buf, capacity, envelope, op);
}
