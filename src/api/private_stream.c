#include "api/private_stream.h"

#include "api/submit.h"
#include "protocol/wait.h"

void vbi_private_start(vb_ep *ep, enum vbi_op_kind kind, void *buf, size_t len, vb_mem *mem,
                       struct vbi_op *op)
{
    vbi_op_init(op, kind);
    op->stream = VBI_PRIVATE_STREAM;
    op->span.base = buf;
    op->len = len;
    op->mem = mem;
    vbi_ep_submit(ep, op);
}

/* The first failure, VB_EAGAIN while any is open, or 0. */
static int outcome(struct vbi_op *ops, size_t count)
{
    int rc = 0;
    for (struct vbi_op *op = ops; op < ops + count; op++) {
        if (op->status)
            return vbi_ep_raise(vbi_ep_of(op->conn), op->status);
        if (op->state != VBI_OP_DONE)
            rc = VB_EAGAIN;
    }
    return rc;
}

int vbi_private_wait(struct vbi_op *ops, size_t count, int64_t deadline)
{
    struct vbi_wait wait = {.call = {ops->conn, VBI_IN_CONNECT_QP, deadline != VBI_NEVER},
                            .takes_in = true};
    if (deadline != VBI_NEVER)
        wait.timeout_ns = VBI_MAX(deadline - vbi_now(), 1);
    int rc;
    while ((rc = outcome(ops, count)) == VB_EAGAIN) {
        if (vbi_wait(ops->conn->worker, &wait) < 0 && outcome(ops, count) == VB_EAGAIN) {
            rc = wait.has_deadlocked ? VB_ETIMEDOUT
                                     : vbi_fail(VB_ETIMEDOUT, "timeout",
                                                "%s did not take part in time", ops->conn->peer);
            break;
        }
    }
    for (size_t i = 0; i < count && rc < 0; i++)
        vbi_op_withdraw(&ops[i], rc);
    return rc;
}

int vbi_ep_main_link(vb_ep *ep, const struct vbi_link **link)
{
    if (ep->kind)
        return vbi_fail(VB_ENOTSUP, "unsupported", "a multicast endpoint leads to no one peer");
    int rc = vbi_ep_await_connection(ep);
    struct vbi_wait wait = {0};
    while (rc == 0 && !ep->conn.rail_count && ep->conn.state != VBI_ENDED)
        vbi_wait(ep->conn.worker, &wait);
    *link = ep->conn.rail_count ? ep->conn.rails[0]->link : NULL;
    return rc < 0 || *link ? rc : vbi_ep_raise(ep, ep->conn.end.cause.code);
}
