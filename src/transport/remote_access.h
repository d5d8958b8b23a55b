/*
 * Opening the bytes of one transfer to its peer, for as long as the transfer lasts.
 *
 * The peer reads a large send through a type 2 memory window on each link, which works on that
 * queue pair alone. Without windows, as under XRC, the message gets a registration of its own if
 * it is long enough to pay for one. Otherwise it is copied.
 *
 * iWARP answers a read with a write, so there the buffer of a receive or a get has to be opened
 * too. It gets a registration of its own by the same rule.
 */
#ifndef VBI_REMOTE_ACCESS_H
#define VBI_REMOTE_ACCESS_H

#include "transport/conn.h"

/* Open a large send on at most @links_max links. A step of pump.c's: it waits for the card. */
int vbi_access_open(struct vbi_conn *conn, struct vbi_op *op, unsigned links_max);

/* Store the key by which the peer reads @op on @link. False if there is none. */
bool vbi_access_key(const struct vbi_op *op, const struct vbi_link *link, uint32_t *rkey);

/* A step too: post the invalidations of its windows. Once they are complete, recycle those. */
int vbi_access_invalidate(struct vbi_conn *conn, struct vbi_op *op);
void vbi_access_recycle(struct vbi_op *op);

/* Close it at once, by system calls. No bind of its windows may be waiting for the card. */
void vbi_access_revoke(struct vbi_op *op);

/* Set op->region to a registration into which @conn's cards can read, or to NULL. */
void vbi_access_choose_sink(struct vbi_conn *conn, struct vbi_op *op);

/* Whether @link can read into that registration. */
static inline bool vbi_access_has_sink(const struct vbi_op *op, const struct vbi_link *link)
{
    return op->own_region ? op->own_region->mrs[link->device->index] != NULL : !link->device->iwarp;
}

/* Free the windows that are bound to a link that has stopped; and a station's spare ones. */
void vbi_windows_free(struct vbi_list *windows);

#endif
