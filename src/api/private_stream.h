/* An endpoint's private stream, for the library's own exchanges. It never meets users' messages. */
#pragma once

#include "protocol/conn.h"

/*
 * Start a send or a receive, connecting first if need be. Both are matched in order. @mem may be
 * NULL. @op must stay in place until vbi_private_wait() has returned for it; then op->len is the
 * length received. A message that is too long gives VB_ERANGE and stays queued.
 */
void vbi_private_start(vb_ep *ep, enum vbi_op_kind kind, void *buf, size_t len, vb_mem *mem,
                       struct vbi_op *op);

/*
 * Wait until @count operations of one endpoint have finished, taking in users' messages meanwhile.
 *
 * At the first failure among them, or at @deadline, it takes back those that have not begun and
 * fails the endpoints of those that have. So all have finished when it returns the failure.
 */
int vbi_private_wait(struct vbi_op *ops, size_t count, int64_t deadline);

/* Wait until @ep is connected, and give the link that carries its messages. */
int vbi_ep_main_link(vb_ep *ep, const struct vbi_link **link);
