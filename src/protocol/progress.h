/* Driving the data path: polling the transports, and turning operations into works. */
#pragma once

#include "protocol/conn.h"

/* What @worker asks of an iface that it is to use. */
struct vbi_iface_terms vbi_iface_terms(struct vbi_worker *worker);

/* Fail if the peer, which has been connected, is known not to take @op. */
int vbi_conn_check(const struct vbi_conn *conn, const struct vbi_op *op);

/* Accept an operation. It may finish, and if async be freed, before this returns. */
void vbi_conn_submit(struct vbi_conn *conn, struct vbi_op *op);

/* Do all that has been scheduled. Never from a handler of a transport's events. */
void vbi_worker_run_tasks(struct vbi_worker *worker);

static inline void vbi_worker_run(struct vbi_worker *worker)
{
    if (VBI_UNLIKELY(worker->has_tasks))
        vbi_worker_run_tasks(worker);
}

/* Send the credits or the window that the fast path has made due. Returns @len, so that its caller
 * need not save that. */
int64_t vbi_conn_report(struct vbi_conn *conn, int64_t len);

/* Run, and handle notices until none is left. They may hold links of ended connections. */
void vbi_worker_settle(struct vbi_worker *worker);

/* Act on what a poll has found. Adds to its @count of things that happened. */
int vbi_finish_poll(struct vbi_worker *worker, int count);

/* Poll, and act on what is there, without waiting. Returns how many things happened. */
int vbi_progress_fully(struct vbi_worker *worker);

/* The same, leaving out most times what is needed only now and then. */
static inline int vbi_progress(struct vbi_worker *worker)
{
    if (VBI_UNLIKELY(!worker->polls_to_full))
        return vbi_progress_fully(worker);
    int count = vbi_worker_poll_quickly(worker);
    /* A program that takes messages in batches makes few polls. */
    worker->polls_to_full -= VBI_MIN(worker->polls_to_full, count + 1u);
    bool is_signalled = atomic_load_explicit(&worker->is_signalled, memory_order_relaxed);
    return VBI_UNLIKELY(is_signalled || worker->has_tasks) ? vbi_finish_poll(worker, count) : count;
}

/* For one who will wait on the worker's descriptor: clear it, arm it, and poll. Gives as above. */
int vbi_worker_prepare_sleep(struct vbi_worker *worker);
