/* Puts, gets and atomics. The steps are pump.c's. */
#ifndef VBI_RMA_H
#define VBI_RMA_H

#include "transport/conn.h"

int vbi_put_step(struct vbi_conn *conn, struct vbi_op *op);
int vbi_get_step(struct vbi_conn *conn, struct vbi_op *op);
int vbi_atomic_step(struct vbi_conn *conn, struct vbi_op *op);

/* Issue the reads of a large receive. */
int vbi_fetch_step(struct vbi_conn *conn, struct vbi_op *op);

/* Post a put or a get that a stopped link gave back. */
int vbi_rma_repost(struct vbi_conn *conn, struct vbi_work *work);

/* The registration into which a card of @conn can read @op's bytes directly, or NULL. */
struct vbi_region *vbi_landing_region(struct vbi_conn *conn, struct vbi_op *op);

/* A work of any kind has left its send queue, confirmed or not. */
void vbi_work_leave_link(struct vbi_work *work);

/* It is over. A failure leaves its operation for the caller to finish. */
void vbi_work_finish(struct vbi_engine *engine, struct vbi_work *work, int status);

#endif
