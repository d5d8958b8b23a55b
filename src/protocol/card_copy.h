/*
 * Copying bytes that have arrived in host memory to an operation's buffer in device memory: an
 * eager message, one that was taken in, a DATA frame, or a read through a bounce buffer.
 *
 * A card does it, over a connection to itself, while the caller waits. If no card can, as while all
 * ports are down, the bytes are kept and the operation stays open. They are tried again for as long
 * as a connection would wait for a path, and then the connection ends.
 */
#pragma once

#include "protocol/conn.h"

/* Fail unless a card of @op's device region is known to be able to. */
int vbi_card_copy_check(const struct vbi_op *op);

/* Copy @len bytes to @offset in @op's buffer, now or later. */
void vbi_card_copy(struct vbi_op *op, uint64_t offset, const uint8_t *bytes, size_t len);

/* Finish a receive that has nothing to wait for but that. */
void vbi_card_copy_finish(struct vbi_op *op);

/* Part of a connection's turn while it owes copies. After a failure the connection must end. */
int vbi_card_copies_retry(struct vbi_conn *conn);
