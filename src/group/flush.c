/* vb_group_flush(): a flush of each endpoint of a group, under one deadline. */
#include "api/submit.h"
#include "base/settings.h"
#include "group/group.h"
#include "protocol/outcome.h"

static const char name[] = "vb_group_flush()";

/* A flush would wait for its rank to connect, though none of the program's operations does. */
static bool is_unused(vb_ep *ep)
{
    struct vbi_conn *sending = &(ep->sender ? ep->sender : ep)->conn;
    return sending->state == VBI_CONNECTING &&
           vbi_list_empty(&sending->streams[VBI_USER_STREAM].pending) &&
           vbi_list_empty(&vbi_flushes_of(sending)->order);
}

/* Whether an operation that a flush covers has failed, and its event is still to be polled. */
static bool has_unread_failure(const struct vbi_conn *conn)
{
    VBI_EACH (op, &conn->events.done, struct vbi_op, node)
        if (op->status < 0 && (op->kind != VBI_OP_RECV || op->flags & VB_QUIET))
            return true;
    return false;
}

static int flush(vb_ep *ep, uint32_t timeout_ms)
{
    struct vbi_call call;
    VBI_TRY(vbi_call_begin(&call, name, ep, VBI_OP_FLUSH, VB_OP(.timeout_ms = timeout_ms), 0));
    ep->conn.refs++;
    int rc = vbi_call_run(&call);
    /* A rank may close as soon as its own flush is done. */
    if (rc == VB_ECLOSED && !has_unread_failure(&ep->conn))
        rc = vbi_ep_close_result(ep);
    vbi_conn_drop(&ep->conn);
    return rc == 0 && call.is_stopped ? vbi_fail_stopped(name) : rc;
}

static int flush_each(const vb_group *group, uint32_t timeout_ms)
{
    int64_t deadline = timeout_ms ? vbi_now() + timeout_ms * VBI_MS : 0;
    for (int rank = 0; rank < group->size; rank++) {
        if (group->is_closing)
            return vbi_group_fail_closed(name);
        vb_ep *ep = group->eps[rank];
        if (ep && !is_unused(ep))
            VBI_TRY(flush(ep, timeout_ms ? VBI_MAX(vbi_ms_until(deadline), 1) : 0));
    }
    return 0;
}

int vb_group_flush(vb_group *group, const vb_op *given)
{
    VBI_ENTER(group ? group->ctx : NULL, name);
    vb_op op = {0};
    VBI_TRY(VBI_READ_OPTIONS(&op, given, 0, vb_op));
    group->refs++;
    int rc = flush_each(group, op.timeout_ms);
    vbi_group_drop(group);
    return rc;
}
