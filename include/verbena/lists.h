/*
 * Verbena: many puts or gets in one call. Include <verbena.h>.
 *
 * A list is one operation, with one outcome. It counts once against the endpoint's depth, and
 * <verbena/transfer.h> says how it blocks and how it is ordered among the others.
 */
#ifndef VERBENA_LISTS_H
#define VERBENA_LISTS_H

#include <verbena/base.h>

/* The most pieces in one list. */
#define VB_LIST_MAX ((size_t)1 << 24)

/* Bytes of this process, and their place in the peer's region. */
typedef struct vb_piece {
    void *local;
    uint64_t offset; /* from the start of the region */
    uint64_t len;    /* may be 0 */
} vb_piece;

/**
 * Write each of @count @pieces to its offset of the peer's region that @key names.
 *
 * It acts as one vb_put() of them all, and uses every rail. Pieces that overlap at the peer may be
 * written in either order. With VB_NOTIFY the peer gets one VB_EV_NOTIFY, once all are there. A
 * region in @op must hold every piece, and lets the card read them in place.
 *
 * All pieces are checked before any moves, and the error gives the index of the first wrong one.
 * The call copies the array, so only the bytes that it points to must outlast an async call. Those
 * may lie in one message that vb_poll() has lent, but not in several.
 *
 * A list that is cancelled, times out or is interrupted stops between two pieces, so it first
 * finishes the current one, however long that is. The earlier ones are written whole, the later
 * ones not at all, and there is no notification. The event's len, or the error's text, gives the
 * bytes that are written. If a blocking call cannot finish the piece, as during an outage, it stops
 * within it.
 *
 * Since 1.1.
 *
 * Flags: VB_ASYNC, VB_QUIET, VB_MORE, VB_NOTIFY.
 */
VB_API int vb_put_list(vb_ep *ep, const vb_piece *pieces, size_t count, const void *key,
                       const vb_op *op);

/**
 * Read each of @count @pieces from its offset of the peer's region that @key names.
 *
 * It acts as one vb_get() of them all, and is otherwise as vb_put_list(). Pieces that overlap in
 * this process may be filled in either order. It stops as a vb_get() does, even within a piece.
 * If it fails or is stopped, rely on none of them.
 *
 * Since 1.1.
 *
 * Flags: VB_ASYNC, VB_QUIET, VB_MORE.
 */
VB_API int vb_get_list(vb_ep *ep, const vb_piece *pieces, size_t count, const void *key,
                       const vb_op *op);

#endif
