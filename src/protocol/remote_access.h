/*
 * Opening the bytes of one transfer to its peer, for as long as the transfer lasts.
 *
 * The peer reaches them through a memory window on each rail, which works on that link alone.
 * Without windows, as under XRC, in read-only memory or across two parts of a region, they get a
 * registration of their own if they are long enough to pay for one and short enough for the card.
 * Otherwise no keys are offered. In a frame the keys are
 *
 *   address (8), then for each rail: the recipient's id for the link (4), rkey (4)
 *
 * Where reads open their sink to the peer, as on iWARP, the buffer of a receive or a get gets a
 * registration of its own by the same rule.
 */
#pragma once

#include "protocol/conn.h"

enum {
    VBI_KEYS_MAX_BYTES = 8 + 8 * VBI_RAILS_MAX
};

/*
 * Open @len bytes of @op, which lie in one piece at @bytes, and write their keys if there are any.
 * The peer may write them if @op is a receive, and else read. VB_EAGAIN waits for the card.
 */
int vbi_access_open(struct vbi_op *op, uint8_t *bytes, uint64_t len, bool may_stripe,
                    struct vbi_wire *out);

/* Read the keys with which a frame ends, if it has any. */
void vbi_keys_read(struct vbi_wire *in, struct vbi_remote *remote);

/* Post the invalidations of its windows. VB_EAGAIN waits for room. */
int vbi_access_invalidate(struct vbi_op *op);

/* Revoke the peer's access, by system calls if need be. No bind may still be in flight. */
void vbi_access_close(struct vbi_op *op);

/* Close the windows on a rail that has stopped. */
void vbi_access_forget_rail(const struct vbi_rail *rail);

/* Set op->region to a registration into which the connection's cards can read, if there is one. */
void vbi_access_choose_sink(struct vbi_op *op);

/* Whether @rail can read into that registration. */
static inline bool vbi_access_has_sink(const struct vbi_op *op, const struct vbi_rail *rail)
{
    const struct vbi_device *device = rail->link->device;
    return op->access ? op->region->on[device->index].handle != NULL : !device->opens_read_sinks;
}
