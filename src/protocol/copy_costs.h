/*
 * Whether an end copies a rendezvous message, where that depends on what the device costs the
 * processor. Both choices are made only within a stream of messages.
 *
 * A card reads while the processor does other work. A software device may copy the bytes within the
 * call that posts the read, and take longer over it than the receiver needs to copy them out of
 * frames. So the receiver times both, and asks for frames while they cost it less.
 *
 * A sender registers its buffer for the transfer while that takes less time than any copy would.
 */
#pragma once

#include "protocol/conn.h"

/* For a send that is about to copy its message: perhaps set op->region. */
void vbi_pin_if_cheaper(struct vbi_op *op);

/* For a receive that could read its message. */
bool vbi_prefers_frames(const struct vbi_op *op);

/* Post the reads of that receive. */
int vbi_read_timed(struct vbi_op *op);

/* Copy @len bytes of a DATA frame to `issued` in @op's buffer. */
void vbi_copy_timed(struct vbi_op *op, const uint8_t *bytes, size_t len);
