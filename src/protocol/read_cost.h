/*
 * Whether to read a message or to have it sent in DATA frames.
 *
 * A card reads while the processor does other work. A software device may copy the bytes within the
 * call that posts the read, and take longer over it than the receiver needs to copy them out of
 * frames. So the receiver times both, and in a stream asks for frames while they cost it far less.
 */
#pragma once

#include "protocol/conn.h"

/* For a receive that could read its message. */
bool vbi_prefers_frames(const struct vbi_op *op);

/* Post the reads of that receive. */
int vbi_read_timed(struct vbi_op *op);

/* Copy @len bytes of a DATA frame to `issued` in @op's buffer. */
void vbi_copy_timed(struct vbi_op *op, const uint8_t *bytes, size_t len);
