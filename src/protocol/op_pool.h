/*
 * Records for the async operations of fast_events.h, which cost no allocation and no clearing.
 *
 * A spare one is as vbi_op_init() leaves it, with VB_ASYNC, but for the fields that the fast path
 * always sets before it reads them. So the general path can take over any that the fast path began.
 */
#pragma once

#include "protocol/op.h"
#include "protocol/worker.h"

/* Have a spare record ready, unless there are too many or memory has run out. */
bool vbi_op_pool_grow(struct vbi_worker *worker);
void vbi_op_pool_free(struct vbi_worker *worker);

/* Needs a spare one. */
static inline struct vbi_op *vbi_op_pool_take(struct vbi_worker *worker)
{
    struct vbi_op *op = worker->spare_ops;
    worker->spare_ops = op->next_spare;
    return op;
}

/* For a record that only the fast path has changed. */
static inline void vbi_op_pool_put(struct vbi_worker *worker, struct vbi_op *op)
{
    op->next_spare = worker->spare_ops;
    worker->spare_ops = op;
}

/* For any other. */
static inline void vbi_op_pool_clear_and_put(struct vbi_worker *worker, struct vbi_op *op)
{
    vbi_op_init(op, VBI_OP_SEND);
    op->flags = VB_ASYNC;
    op->is_pooled = true;
    vbi_op_pool_put(worker, op);
}
