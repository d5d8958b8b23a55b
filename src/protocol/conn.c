#include "protocol/conn.h"

#include <verbena/transfer.h>

enum {
    DEFAULT_DEPTH = 1024
};

void vbi_conn_init(struct vbi_conn *conn, struct vbi_worker *worker)
{
    *conn = (struct vbi_conn){.worker = worker,
                              .refs = 1,
                              .rank = -1,
                              .events.depth = DEFAULT_DEPTH,
                              .max_message = VB_MESSAGE_MAX};
    VBI_LISTS_INIT(&conn->notifications, &conn->expected_notifications, &conn->accesses,
                   &conn->in.early, &conn->recovery.past, &conn->events.done, &conn->flushes.order,
                   &conn->intake.unqueued, &conn->copies.owed);
    vbi_conn_review_checks(conn);
    vbi_conn_tags_init(&conn->tags);
    for (size_t state = 0; state < VBI_COUNT(conn->ops); state++)
        vbi_list_init(&conn->ops[state]);
    for (struct vbi_stream *stream = conn->streams; stream < conn->streams + VBI_STREAMS;
         stream++) {
        stream->conn = conn;
        stream->watermark = stream->window = worker->window_bytes;
        stream->report_every = stream->window / 4;
        VBI_LISTS_INIT(&stream->pending, &stream->unexpected, &stream->expected);
    }
    worker->unended_conns++;
    vbi_append(&worker->conns, &conn->node);
}

void vbi_conn_destroy(struct vbi_conn *conn)
{
    assert(conn->state == VBI_ENDED && !conn->in_flight.bounces && vbi_list_empty(&conn->accesses));
    struct vbi_node *nodes[] = {
        &conn->node,        &conn->runnable_node, &conn->blocked_node,        &conn->events.node,
        &conn->intake.node, &conn->probes.node,   &conn->recovery.failed_node};
    for (size_t i = 0; i < VBI_COUNT(nodes); i++)
        vbi_unlist(nodes[i]);
    vbi_map_free(&conn->atomics.cards);
    vbi_map_free(&conn->announced);
    free(conn->rkeys);
    vbi_conn_tags_free(&conn->tags);
    vbi_error_clear(&conn->flushes.failure);
    vbi_error_clear(&conn->end.abort);
    vbi_error_clear(&conn->end.cause);
    vbi_error_clear(&conn->refusal);
    vbi_error_clear(&conn->copies.failure);
    conn->worker->hooks->destroy(conn);
}

int vbi_violation(const struct vbi_conn *conn, const char *what)
{
    return vbi_fail(VB_EPEER, "protocol", "%s broke the protocol: %s", conn->peer, what);
}

int vbi_conn_raise(const struct vbi_conn *conn, int status)
{
    if (status == conn->end.abort.code)
        return vbi_error_raise(&conn->end.abort);
    if (status == conn->end.cause.code)
        return vbi_error_raise(&conn->end.cause);
    if (status == VB_ECANCELED)
        return vbi_fail(status, "closed",
                        "the call ended because this process closed its endpoint to %s, or the "
                        "group or context of that",
                        conn->peer);
    return vbi_fail(status, "closed", "%s", vb_strerror(status));
}

int vbi_conn_fail_cancelled(const struct vbi_conn *conn)
{
    return vbi_fail(VB_ECANCELED, "canceled", "an operation with %s was cancelled", conn->peer);
}

bool vbi_conn_has_begun_ops(const struct vbi_conn *conn, enum vbi_op_state except)
{
#pragma GCC unroll 16
    for (unsigned state = 0; state < VBI_OP_AWAITS_RECEIVES; state++)
        if (state != except && !vbi_list_empty(&conn->ops[state]))
            return true;
    return false;
}

void vbi_op_enter(struct vbi_op *op, enum vbi_op_state state)
{
    assert(state < VBI_OP_NEW && op->state != VBI_OP_DONE);
    op->state = state;
    vbi_move(state == VBI_OP_PENDING    ? &vbi_op_stream(op)->pending
             : state == VBI_OP_EXPECTED ? &vbi_op_stream(op)->expected
                                        : &op->conn->ops[state],
             &op->node);
}
