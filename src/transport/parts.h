/*
 * A message that would fit one frame, sent in several. Peers that make no call can hold every
 * bounce buffer for as long as they like, and this is how the others are served meanwhile.
 */
#ifndef VBI_PARTS_H
#define VBI_PARTS_H

#include "transport/conn.h"

/* How many of @len bytes can leave in one work: all, unless buffers of that size are stalled. */
size_t vbi_piece_len(const struct vbi_conn *conn, size_t len);

/* A step of pump.c's, for a send that has room in its window. */
int vbi_parts_step(struct vbi_conn *conn, struct vbi_op *op);

void vbi_parts_receive(struct vbi_stream *stream, const struct vbi_msg *frame);

#endif
