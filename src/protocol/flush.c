#include "protocol/flush.h"

#include "protocol/outcome.h"
#include "protocol/short_frames.h"
#include "protocol/work.h"

int vbi_flush_step(struct vbi_op *op)
{
    const struct vbi_stream *stream = vbi_op_stream(op);
    bool owes_copies = op->conn->copies.deadline; /* which may be an earlier get's */
    VBI_TRY(stream->rendezvous_open || owes_copies ? VB_EAGAIN : vbi_await_placement(op->conn));
    if (vbi_stream_is_unconfirmed(stream))
        return vbi_await_card(op->conn, vbi_first_lane(op->conn));
    vbi_flush_arrive(op);
    return 0;
}

void vbi_flush_arrive(struct vbi_op *flush)
{
    vbi_op_enter(flush, VBI_OP_AWAITS_RECEIVES);
    vbi_flushes_finish(flush->conn);
}

void vbi_flushes_finish(struct vbi_conn *conn)
{
    const struct vbi_list *order = &vbi_flushes_of(conn)->order;
    for (struct vbi_op *flush; (flush = VBI_FIRST(order, struct vbi_op, flush_node)) &&
                               flush->state == VBI_OP_AWAITS_RECEIVES;) {
        int rc = vbi_flush_check(conn);
        if (rc < 0)
            vbi_op_refuse(flush, rc);
        else
            vbi_op_finish(flush, 0);
    }
}

void vbi_flush_cancel_behind_receives(struct vbi_conn *conn)
{
    bool is_behind = false;
    VBI_EACH_SAFE (op, &conn->flushes.order, struct vbi_op, flush_node) {
        if (op->kind == VBI_OP_RECV)
            is_behind = true;
        else if (is_behind)
            vbi_op_finish(op, VB_ECANCELED);
    }
}

int vbi_flush_check(struct vbi_conn *conn)
{
    const struct vbi_flushes *flushes = vbi_flushes_of(conn);
    if (!flushes->has_hole && !flushes->untold)
        return 0;
    int code = vbi_error_raise(&flushes->failure);
    return vbi_fail(code, "undelivered", "an earlier async operation with %s failed: %s",
                    conn->peer, vb_error());
}
