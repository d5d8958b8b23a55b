/* Ending a blocking call whose wait has timed out, deadlocked or been interrupted. */
#pragma once

#include "protocol/wait.h"

/*
 * Stop the unfinished @op, for which @wait has given @code, and wait until its buffer is free. If
 * that takes too long, the endpoint fails. Returns the call's result, which is 0 if @op succeeded
 * after all.
 */
VBI_COLD int vbi_give_up(struct vbi_op *op, const struct vbi_wait *wait, int code);

/* How long transfers of @len bytes are given to stop. */
int64_t vbi_drain_ns(const struct vbi_worker *worker, uint64_t len);
