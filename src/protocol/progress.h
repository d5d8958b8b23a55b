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

/* Send the credits or the window that the fast path has made due. */
void vbi_conn_report(struct vbi_conn *conn);

/* Run, and handle notices until none is left. They may hold links of ended connections. */
void vbi_worker_settle(struct vbi_worker *worker);

/* Poll, and act on what is there, without waiting. Returns how many things happened. */
int vbi_progress(struct vbi_worker *worker);

/* The same, leaving out nothing that it does only now and then. */
int vbi_progress_fully(struct vbi_worker *worker);

/* For one who will wait on the worker's descriptor: clear it, arm it, and poll. Gives as above. */
int vbi_worker_prepare_sleep(struct vbi_worker *worker);
