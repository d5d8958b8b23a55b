/* Puts, gets and the reads of a large receive, as pieces on the rails. The steps are pump.c's. */
#ifndef VBI_RMA_H
#define VBI_RMA_H

#include "transport/conn.h"

int vbi_put_step(struct vbi_conn *conn, struct vbi_op *op);
int vbi_get_step(struct vbi_conn *conn, struct vbi_op *op);

/* Issue the reads of a get or a large receive, whose sink has been chosen. */
int vbi_read_step(struct vbi_conn *conn, struct vbi_op *op);

/* Post the next @len bytes of @op on @link. */
int vbi_rma_issue(struct vbi_link *link, struct vbi_op *op, enum vbi_work_kind kind, size_t len);

/* All of @op's works are posted, and it finishes with the last of them. Gives 0. */
int vbi_op_await_works(struct vbi_op *op);

/* Store the key by which @op reaches the peer's memory on @link. False if it has none. */
bool vbi_op_rkey(const struct vbi_op *op, const struct vbi_link *link, uint32_t *rkey);

/* Post a put that a stopped link gave back. */
int vbi_put_repost(struct vbi_conn *conn, struct vbi_work *work);

/* A work of any kind has left its send queue, confirmed or not. */
void vbi_work_leave_link(struct vbi_work *work);

/* It is over. A failure leaves its operation for the caller to finish. */
void vbi_work_finish(struct vbi_engine *engine, struct vbi_work *work, int status);

/* The operation that waits for @work, or NULL. */
static inline struct vbi_op *vbi_work_op(const struct vbi_work *work)
{
    return work->conn && work->kind != VBI_WORK_FRAME && work->kind != VBI_WORK_CONFIRM ? work->op
                                                                                        : NULL;
}

#endif
