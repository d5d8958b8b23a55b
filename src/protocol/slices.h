/*
 * A long message on several rails, when one end or neither has registered its buffer. One processor
 * copies no faster than one port sends, so the buffers are registered for the transfer. That goes a
 * slice at a time, each on one rail's card only, while earlier slices are on the wire.
 *
 *   RTS(length, takes slices) -->
 *     <-- CTS(slice 1, a key for rail 1), CTS(slice 2, a key for rail 2), ...
 *   an RDMA write for each -->
 *   DATA, empty, for each in order, once its write has completed -->
 *     <-- a further CTS for each DATA
 *
 * A slice that an end cannot register, or whose link has failed, travels in DATA. At both ends,
 * the operation's `issued` and `end` are within the oldest slice.
 */
#pragma once

#include "protocol/remote_access.h"

/* Whether @op's buffer could go in slices, if its connection has the rails. */
bool vbi_may_slice(const struct vbi_op *op);

/* The receiver: send a CTS for each slice that there is room for. */
int vbi_slices_ask(struct vbi_op *op);

/* The sender: note such a CTS for the next @len bytes, whose keys are in op->remote. */
int vbi_slices_on_cts(struct vbi_op *op, uint64_t len);

/* Write and end what slices it can. Gives VB_EAGAIN while any is left. */
int vbi_slices_send(struct vbi_op *op);
