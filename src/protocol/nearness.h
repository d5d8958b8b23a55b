/*
 * Which rails suit device memory: those whose cards are nearest to it, at whichever end it is.
 *
 * The owner lists its far cards in the region's key, and in an RTS or a CTS. Frames take the main
 * rail whatever its card, so a near card copies their bytes between the device and host memory.
 */
#pragma once

#include "protocol/conn.h"

static inline uint32_t vbi_op_far_cards(const struct vbi_op *op)
{
    return op->is_on_device ? op->mem->region.device_memory->far_cards : 0;
}

/* For an operation whose `remote` is set. */
static inline bool vbi_op_minds_distance(const struct vbi_op *op)
{
    return VBI_UNLIKELY(op->remote.far_cards || vbi_op_far_cards(op));
}

/* At how many of its ends @rail has a far card. */
static inline unsigned vbi_far_ends(const struct vbi_op *op, const struct vbi_rail *rail)
{
    if (!vbi_op_minds_distance(op) || vbi_rail_is_on_host(rail))
        return 0;
    return (vbi_op_far_cards(op) >> rail->link->device->index & 1) +
           (op->remote.far_cards >> rail->link->peer.card & 1);
}

/* Whether no rail that is up has fewer. */
static inline bool vbi_rail_is_nearest(const struct vbi_op *op, const struct vbi_rail *rail)
{
    unsigned far_ends = vbi_far_ends(op, rail);
    for (unsigned i = 0; far_ends && i < op->conn->rail_count; i++)
        if (vbi_far_ends(op, op->conn->rails[i]) < far_ends)
            return false;
    return true;
}
