#include "transport/flush.h"

#include "transport/outbox.h"

/* A rank's endpoint to itself sends by one connection and receives by another. */
static struct vbi_flushes *flushes_of(struct vbi_conn *conn)
{
    return conn->sends_for ? &conn->sends_for->flushes : &conn->flushes;
}

static struct vbi_op *first_in_line(struct vbi_conn *conn)
{
    return VBI_FIRST(&flushes_of(conn)->line, struct vbi_op, quiet_node);
}

void vbi_flush_list(struct vbi_op *op)
{
    vbi_append(&flushes_of(op->conn)->line, &op->quiet_node);
}

struct vbi_op *vbi_flush_unlist(struct vbi_op *op)
{
    vbi_unlist(&op->quiet_node);
    struct vbi_op *next = first_in_line(op->conn);
    /* When a connection fails, it ends its flushes itself. */
    bool is_due = next && next->kind == VBI_OP_FLUSH && next->is_issued &&
                  op->kind == VBI_OP_RECV && !vbi_conn_failure(next->conn)->code;
    return is_due ? next : NULL;
}

int vbi_flush_step(struct vbi_conn *conn, struct vbi_op *op)
{
    const struct vbi_stream *stream = &conn->streams[op->stream];
    if (stream->large_open)
        return VB_EAGAIN;
    int rc = vbi_await_placement(conn);
    if (rc < 0)
        return rc;
    if (stream->works_open)
        return vbi_await_card(conn, conn->links[0]->lanes);
    vbi_flush_arrive(op);
    return 0;
}

void vbi_flush_arrive(struct vbi_op *flush)
{
    flush->is_issued = true;
    vbi_unlist(&flush->node);
    vbi_append(&flush->conn->flushes.arrived, &flush->node);
    if (first_in_line(flush->conn) == flush)
        vbi_flush_finish(flush);
}

void vbi_flush_finish(struct vbi_op *flush)
{
    /* Those that stand right behind it waited for the same receives. */
    struct vbi_conn *conn = flush->conn;
    do {
        int rc = vbi_flush_check(conn);
        if (rc < 0)
            vbi_op_refuse(flush, rc);
        else
            vbi_op_finish(flush, 0);
        flush = first_in_line(conn);
    } while (flush && flush->kind == VBI_OP_FLUSH && flush->is_issued);
}

void vbi_flush_cancel_behind_receives(struct vbi_conn *conn)
{
    bool is_behind = false;
    VBI_EACH_SAFE (op, &conn->flushes.line, struct vbi_op, quiet_node) {
        if (op->kind == VBI_OP_RECV)
            is_behind = true;
        else if (is_behind)
            vbi_op_finish(op, VB_ECANCELED);
    }
}

void vbi_flush_note_failure(struct vbi_op *op, int code)
{
    struct vbi_flushes *flushes = flushes_of(op->conn);
    if (op->kind == VBI_OP_FLUSH || (op->kind == VBI_OP_RECV && !(op->flags & VB_QUIET)) ||
        flushes->has_hole)
        return;
    vbi_error_save(&flushes->failure, code);
    /* Multicast promises no delivery, so its stream may have holes. */
    flushes->has_hole =
        (op->kind == VBI_OP_SEND || op->kind == VBI_OP_PUT) && !op->conn->has_sources;
    op->is_untold_failure = true;
    flushes->untold++;
}

void vbi_flush_forget_failure(const struct vbi_op *op)
{
    flushes_of(op->conn)->untold--;
}

int vbi_flush_check(struct vbi_conn *conn)
{
    const struct vbi_flushes *flushes = flushes_of(conn);
    if (!flushes->has_hole && !flushes->untold)
        return 0;
    int code = vbi_error_raise(&flushes->failure);
    return vbi_fail(code, "undelivered", "an earlier async operation with %s failed: %s",
                    conn->peer, vb_error());
}
