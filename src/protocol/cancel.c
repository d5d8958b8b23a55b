/*
 * Only a cancel adds operations to the index, so a program that never cancels pays nothing for it.
 * Those that it lacks are the newest, at the end of the worker's `open_ops`.
 */
#include "protocol/cancel.h"

#include "protocol/close.h"
#include "protocol/outcome.h"
#include "protocol/pieces.h"
#include "protocol/recall.h"
#include "protocol/rendezvous.h"

enum {
    BUCKETS_MIN = 64
};

static bool stop_after_works(struct vbi_op *op, int code)
{
    op->stop_code = code;
    vbi_op_await_works(op, VBI_OP_DONE);
    return true;
}

static bool stop_pending(struct vbi_op *op, int code)
{
    if (op->kind == VBI_OP_SEND && op->issued)
        return false; /* The peer expects the rest of its fragments. */
    op->stop_code = code;
    if (op->kind == VBI_OP_SEND && op->access)
        vbi_rts_withdraw(op);
    else if (!vbi_put_list_is_within_piece(op))
        vbi_op_await_works(op, VBI_OP_DONE);
    return true;
}

bool vbi_op_stop(struct vbi_op *op, int code)
{
    vbi_conn_schedule(op->conn); /* Others may have waited behind it. */
    /* A stopped link gives reads back, and nothing depends on posting them again. */
    if (op->kind == VBI_OP_GET && vbi_op_drop_resends(op))
        return stop_after_works(op, code);
    switch (op->state) {
    case VBI_OP_EXPECTED:
        vbi_conn_mark_ready(op->conn); /* The message that it waited for may now be an event. */
        return stop_after_works(op, code);
    case VBI_OP_AWAITS_RECEIVES:
        return stop_after_works(op, code);
    case VBI_OP_PENDING:
        return stop_pending(op, code);
    case VBI_OP_AWAITS_CTS:
        vbi_recall_begin(op, code);
        return op->stop_code;
    default:
        return op->stop_code;
    }
}

void vbi_op_cut_short(struct vbi_op *op)
{
    if (op->state != VBI_OP_PENDING || !vbi_put_list_is_within_piece(op))
        return;
    vbi_conn_schedule(op->conn);
    vbi_op_await_works(op, VBI_OP_DONE);
}

static struct vbi_list *bucket_of(const struct vbi_op_index *index, const struct vbi_conn *conn,
                                  const void *user)
{
    const void *key[] = {conn, user};
    return &index->buckets[vbi_hash(0, key, sizeof key) % index->size];
}

/* Start afresh, with room for all open operations. Without memory the old buckets stay. */
static void resize(struct vbi_worker *worker)
{
    struct vbi_op_index *index = &worker->op_index;
    size_t size = VBI_MAX(vbi_list_count(&worker->open_ops), BUCKETS_MIN) | 1;
    struct vbi_list *buckets = malloc(size * sizeof *buckets);
    if (!buckets)
        return;
    for (size_t i = 0; i < size; i++)
        vbi_list_init(&buckets[i]);
    free(index->buckets);
    *index = (struct vbi_op_index){buckets, size, 0};
    VBI_EACH (op, &worker->open_ops, struct vbi_op, open_node)
        vbi_append(bucket_of(index, op->conn, op->user), &op->index_node);
}

static void update_index(struct vbi_worker *worker)
{
    struct vbi_op_index *index = &worker->op_index;
    struct vbi_list *ops = &worker->open_ops;
    struct vbi_op *first_new = NULL;
    for (struct vbi_op *op = VBI_LAST(ops, struct vbi_op, open_node);
         op && !vbi_listed(&op->index_node); op = VBI_PREVIOUS(ops, op, struct vbi_op, open_node)) {
        first_new = op;
        index->added++;
    }
    if (index->added > index->size)
        resize(worker);
    for (struct vbi_op *op = first_new; op && index->size && !vbi_listed(&op->index_node);
         op = VBI_NEXT(ops, op, struct vbi_op, open_node))
        vbi_append(bucket_of(index, op->conn, op->user), &op->index_node);
}

static bool cancel_if_named(struct vbi_op *op, const struct vbi_conn *conn, const void *user)
{
    return op->conn == conn && op->user == user && vbi_op_stop(op, VB_ECANCELED);
}

bool vbi_conn_cancel(struct vbi_conn *conn, const void *user)
{
    struct vbi_worker *worker = conn->worker;
    bool has_stopped = false;
    update_index(worker);
    if (worker->op_index.size) {
        VBI_EACH_SAFE (op, bucket_of(&worker->op_index, conn, user), struct vbi_op, index_node)
            has_stopped |= cancel_if_named(op, conn, user);
    } else {
        VBI_EACH_SAFE (op, &worker->open_ops, struct vbi_op, open_node)
            has_stopped |= cancel_if_named(op, conn, user);
    }
    return has_stopped;
}
