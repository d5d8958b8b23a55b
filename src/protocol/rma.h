/* Puts, gets, and the reads and writes of a rendezvous, as pieces on the rails. */
#pragma once

#include "protocol/work.h"

/* Called by progress.c for an operation that is due. */
int vbi_put_step(struct vbi_op *op);
int vbi_get_step(struct vbi_op *op);

/* Post @op's bytes from `issued` to `end`; or only the next @len of them, on @rail. */
int vbi_rma_issue(struct vbi_op *op, enum vbi_work_kind kind);
int vbi_rma_issue_piece(struct vbi_op *op, enum vbi_work_kind kind, struct vbi_rail *rail,
                        size_t len);

/* Store the key by which @op reaches the peer's memory on @rail. False if it has none. */
bool vbi_op_rkey(const struct vbi_op *op, const struct vbi_rail *rail, uint32_t *rkey);

/* Post a put that a stopped link gave back. */
int vbi_put_resend(struct vbi_work *work);
