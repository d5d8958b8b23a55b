#include "transport/verbs/ring.h"

#include "transport/memlock.h"

enum {
    RC_LEAST_BYTES = 4096,
    XRC_LEAST_BYTES = 32768, /* one serves every peer of a host */
    LANE_BYTES = 8192,
    SHALLOW_BYTES = 32768,
    LOW_MEMLOCK_SHALLOW_BYTES = 16384,

    OTHER_DEPTH = 256, /* fills a wire with pieces of a few hundred bytes */

    LOW_MEMLOCK_INLINE = 88,
    LEAST_INLINE = 60, /* what the smallest WQE has room for anyway */
};

/*
 * mlx5 has the largest WQEs, and rounds a ring up to a power of two. Each has room for binding a
 * window, and then for two SGEs or the inline data with its length.
 */
static uint32_t wqe_bytes(uint32_t inline_bytes, bool is_xrc)
{
    enum {
        BIND = 192,
        SEGMENT = 16,
        BLOCK = 64
    };
    uint32_t data = VBI_MAX(2 * SEGMENT, VBI_ROUND_UP(4 + inline_bytes, SEGMENT));
    return VBI_ROUND_UP(BIND + (is_xrc ? SEGMENT : 0) + data, BLOCK);
}

void vbi_rings_init(struct vbi_rings *rings, size_t room)
{
    size_t budget = VBI_MIN(room / 8, 8 * VBI_MIB);
    bool is_roomy = room >= 64 * VBI_MIB;
    *rings = (struct vbi_rings){budget, budget / 4, is_roomy ? VBI_INLINE_MAX : LOW_MEMLOCK_INLINE,
                                is_roomy};
}

struct vbi_ring vbi_ring_choose(const struct vbi_rings *rings, enum vbi_ring_use use, bool is_xrc)
{
    size_t least = is_xrc ? XRC_LEAST_BYTES : RC_LEAST_BYTES, bytes = least;
    size_t shallow = use == VBI_RING_LANE ? LANE_BYTES
                     : rings->is_roomy    ? SHALLOW_BYTES
                                          : LOW_MEMLOCK_SHALLOW_BYTES;
    if (use != VBI_RING_OTHER && shallow > least && shallow - least <= rings->left)
        bytes = shallow;
    uint32_t inline_bytes = use == VBI_RING_LANE      ? 0
                            : bytes == RC_LEAST_BYTES ? LEAST_INLINE
                                                      : rings->inline_bytes;
    uint32_t wqe = wqe_bytes(inline_bytes, is_xrc);
    size_t deepest = rings->left > rings->kept ? (rings->left - rings->kept) / 4 * 3 : 0;
    if (deepest >
        bytes) /* The program may have pinned much since, and bounce buffers come first. */
        deepest = VBI_MIN(deepest, vbi_memlock_room() / 4);
    while (use == VBI_RING_MAIN && bytes / wqe < VBI_RING_DEPTH_MAX && 2 * bytes <= deepest)
        bytes *= 2;
    while (use == VBI_RING_OTHER && bytes / wqe < OTHER_DEPTH && 4 * bytes <= deepest)
        bytes *= 2;
    return (struct vbi_ring){VBI_MIN(bytes / wqe, VBI_RING_DEPTH_MAX), inline_bytes, bytes - least};
}
