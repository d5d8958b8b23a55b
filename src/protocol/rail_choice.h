/*
 * Which rail carries a read or a write.
 *
 * Large operations and lists go in pieces, each on the rail that would finish it first. A small one
 * stays on the main rail, where a message can follow it at once; on any other, that message would
 * have to wait for its completion. Only a burst is spread: a long run of puts, or of gets, with no
 * frame among them. It changes rails in stretches, so that requests can share a doorbell.
 *
 * Whatever its size, a transfer of device memory keeps to the rails of nearness.h.
 */
#pragma once

#include "protocol/nearness.h"

enum {
    VBI_REQUEST_COST = 512 /* bytes that a link carries in the time that a card needs for one */
};

/* How long @bytes occupy the link. */
uint64_t vbi_link_ns(const struct vbi_link *link, uint64_t bytes);

/* Whether the connection has several rails. The first call asks for them. */
bool vbi_has_rails(struct vbi_conn *conn);

/* Store the key by which @op reaches the peer's memory on @rail. False if it has none. */
bool vbi_op_rkey(const struct vbi_op *op, const struct vbi_rail *rail, uint32_t *rkey);

/* For the next @len bytes of a large operation, or of a list. NULL means to wait for the card. */
struct vbi_rail *vbi_rail_for_stripe(const struct vbi_op *op, size_t len);
struct vbi_rail *vbi_rail_for_batch(const struct vbi_op *op, size_t len);

/* For all of a small put or get. @cost is its length, and VBI_REQUEST_COST for each request. */
struct vbi_rail *vbi_rail_in_burst(const struct vbi_op *op, uint64_t cost);

/*
 * For an operation that minds the distance. A connection's first ones get VB_EAGAIN while a rail to
 * a nearer card may be about to come up, but only for a moment, since there may never be one.
 */
int vbi_await_near_rails(const struct vbi_op *op);

/* For such an operation that is not striped, in place of the next. */
struct vbi_rail *vbi_rail_nearby(const struct vbi_op *op, uint64_t cost);

static inline struct vbi_rail *vbi_rail_for_small(const struct vbi_op *op, uint64_t cost)
{
    struct vbi_rail *main = op->conn->rails[0];
    if (main->works_open && !vbi_rail_is_on_host(main))
        return vbi_rail_in_burst(op, cost);
    return main;
}

/*
 * Posting @op's bytes on *@rail gave @rc. If that is a further rail, on whose card no bounce buffer
 * can be pinned, keep copies off it from now on, store the main rail and give true.
 */
bool vbi_rail_give_up_copies(const struct vbi_op *op, struct vbi_rail **rail, int rc);
