/*
 * The fast path of async operations: one that has finished as it is posted, and a receive into one
 * buffer. fast_arrival.h has the other half.
 *
 * As in fast_path.h, these decline at the least doubt. A connection's `events.is_plain` says that
 * they may report its events, since no other kind is due and nothing waits to be reported.
 */
#pragma once

#include "protocol/event.h"
#include "protocol/loans.h"
#include "protocol/op_pool.h"
#include "protocol/outcome.h"

static inline bool vbi_may_record(const struct vbi_conn *conn, unsigned open_kind)
{
    return conn->worker->spare_ops && conn->events.async_open[open_kind] < conn->events.depth;
}

/* The same, where it is worth a call to get a spare record. */
static inline bool vbi_prepare_record(const struct vbi_conn *conn, unsigned open_kind)
{
    return conn->events.async_open[open_kind] < conn->events.depth &&
           (conn->worker->spare_ops || vbi_op_pool_grow(conn->worker));
}

static inline struct vbi_op *vbi_record(struct vbi_conn *conn, unsigned open_kind, void *user)
{
    struct vbi_op *op = vbi_op_pool_take(conn->worker);
    op->conn = conn;
    op->user = user;
    conn->refs++;
    conn->events.async_open[open_kind]++;
    return op;
}

/* Make the event of an operation that has succeeded already. Needs vbi_may_record(). */
static inline void vbi_record_done(struct vbi_conn *conn, void *user)
{
    struct vbi_op *op = vbi_record(conn, VBI_OPEN_OTHERS, user);
    op->kind = VBI_OP_SEND;
    op->state = VBI_OP_DONE;
    vbi_append(&conn->events.done, &op->node);
    conn->events.done_count++;
    vbi_append_once(&conn->worker->ready, &conn->events.node);
}

/* Post a receive whose buffer is in no lent message. If a message is queued, match it then. */
static inline void vbi_record_receive(struct vbi_conn *conn, void *buf, size_t capacity,
                                      vb_mem *mem, void *user)
{
    struct vbi_op *op = vbi_record(conn, VBI_OPEN_RECEIVES, user);
    op->kind = VBI_OP_RECV;
    op->state = VBI_OP_EXPECTED;
    op->span.base = buf;
    op->span.len = op->len = capacity;
    if (mem) {
        op->mem = mem;
        mem->users++;
    }
    conn->fast.is_clear = false;
    vbi_append(&conn->streams[VBI_USER_STREAM].expected, &op->node);
    vbi_op_hold_buffer(conn->worker, op);
}

/* Give the first connection its turn in the sink, if all that it has are of vbi_record_done(). */
static VBI_ALWAYS_INLINE bool vbi_report_done(struct vbi_worker *worker)
{
    struct vbi_conn *conn = VBI_FIRST(&worker->ready, struct vbi_conn, events.node);
    vb_event *event = worker->sink.next;
    if (!conn || !conn->events.is_plain || event == worker->sink.end ||
        !vbi_loans_lend_conn(&worker->loans, conn))
        return false;
    uint32_t count = 0, due = conn->events.done_count;
    do {
        struct vbi_op *op = VBI_OWNER(conn->events.done.ends.next, struct vbi_op, node);
        vbi_remove_first(&conn->events.done);
        vbi_event_begin(event, conn, VB_EV_DONE);
        event++->user = op->user;
        vbi_op_pool_put(worker, op);
    } while (++count != due && count != VBI_EVENTS_PER_TURN && event != worker->sink.end);
    worker->sink.next = event;
    conn->events.async_open[VBI_OPEN_OTHERS] -= count;
    conn->refs -= count; /* The loan of its endpoint has another. */
    vbi_remove_first(&worker->ready);
    if ((conn->events.done_count = due - count))
        vbi_append(&worker->ready, &conn->events.node);
    return true;
}
