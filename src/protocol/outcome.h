/* The end of an operation: letting go of its buffer, and telling whoever waits for it. */
#pragma once

#include "protocol/conn.h"

void vbi_op_finish(struct vbi_op *op, int status);

/* The same, where a negative @status has this thread's last failure as its cause. */
void vbi_op_conclude(struct vbi_op *op, int status);

/* Finish @op with this thread's last failure. The connection goes on working. Returns 0. */
int vbi_op_refuse(struct vbi_op *op, int code);

/* Enter @state, which may be VBI_OP_DONE, once none of its works is in flight. Gives 0. */
int vbi_op_await_works(struct vbi_op *op, enum vbi_op_state state);

/* The status of a blocking call's finished @op. Its cause becomes this thread's last failure. */
static inline int vbi_op_result(const struct vbi_op *op)
{
    if (VBI_LIKELY(!op->status))
        return 0;
    return op->refusal->code ? vbi_error_raise(op->refusal) : vbi_conn_raise(op->conn, op->status);
}

/* Free an async operation that has had its event. */
void vbi_op_retire(struct vbi_op *op);

/* Note that the async @op uses its buffer until it finishes. */
static inline void vbi_op_hold_buffer(struct vbi_worker *worker, struct vbi_op *op)
{
    vbi_append(&worker->open_ops, &op->open_node);
    atomic_store_explicit(&worker->background.has_open_ops, true, memory_order_relaxed);
}

static inline void vbi_op_drop_buffer(struct vbi_worker *worker, struct vbi_op *op)
{
    vbi_remove(&op->open_node);
    if (vbi_list_empty(&worker->open_ops))
        atomic_store_explicit(&worker->background.has_open_ops, false, memory_order_release);
}

/* How many async operations, of any context that shares @mem, rely on it without naming it. */
unsigned vbi_ops_relying_on(const struct vbi_worker *worker, const vb_mem *mem);

/* A rank's endpoint to itself sends by one connection and receives by another. */
static inline struct vbi_flushes *vbi_flushes_of(struct vbi_conn *conn)
{
    return conn->sends_for ? &conn->sends_for->flushes : &conn->flushes;
}

static inline bool vbi_conn_owes_writable(const struct vbi_conn *conn)
{
    const struct vbi_conn_events *events = &conn->events;
    return (events->was_full[0] && events->async_open[0] <= events->depth / 2) ||
           (events->was_full[1] && events->async_open[1] <= events->depth / 2);
}
