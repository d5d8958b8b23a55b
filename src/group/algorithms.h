/*
 * Who sends what to whom. Each choice rests only on what all ranks agree on, so all make the same.
 * Every schedule starts its receives in an order that lets sends wait for their receivers.
 */
#pragma once

#include "group/call.h"
#include "group/placement.h"

/* broadcast.c */
void vbi_broadcast(struct vbi_coll *coll, uint8_t *buf, size_t len, int root);

/* From the rank of this host whose index is @leader. The placement must be known. */
void vbi_broadcast_in_host(struct vbi_coll *coll, uint8_t *buf, size_t len, int leader);

/* rooted.c. With a @len of 0 they still pass a message along every edge. */
void vbi_scatter(struct vbi_coll *coll, const uint8_t *all, uint8_t *mine, size_t len, int root);
void vbi_gather(struct vbi_coll *coll, const uint8_t *mine, uint8_t *all, size_t len, int root);

/* The @root is a member of the @team. */
void vbi_broadcast_by_tree(struct vbi_coll *coll, const struct vbi_team *team, uint8_t *buf,
                           size_t len, int root, int radix);

/* Along the tree to member 0. Each member has @all, with its own piece in place. */
void vbi_gather_in_place(struct vbi_coll *coll, const struct vbi_team *team, uint8_t *all,
                         size_t len, int radix);

/* all_gather.c. With a @len of 0 it is a barrier. */
void vbi_all_gather(struct vbi_coll *coll, const uint8_t *mine, uint8_t *all, size_t len);

/* all_to_all.c */
void vbi_all_to_all(struct vbi_coll *coll, const uint8_t *out, uint8_t *in, size_t len);
void vbi_all_to_all_varying(struct vbi_coll *coll, const struct iovec *out, const struct iovec *in);

/* All ranks in their own order. It needs no placement, and has no costs. */
static inline struct vbi_team vbi_team_by_rank(const struct vbi_coll *coll)
{
    return (struct vbi_team){.size = coll->size, .own = coll->rank};
}

enum {
    /* For ranks that take turns on a CPU, and for pieces that must all reach one rank anyway. */
    VBI_WIDE_RADIX = 32,
};

/*
 * How many receives of @len a rank keeps open: enough to fill its link, too few to flood it. Ranks
 * need not agree on this, so it uses the placement only if that is known.
 */
static inline unsigned vbi_fan_in(const struct vbi_coll *coll, size_t len)
{
    enum {
        BYTES_ON_A_RAIL = 512 << 10, /* more would only queue in the switches */
        BYTES_OTHERWISE = 8 << 20,
        FEWEST = 4
    };
    const struct vbi_placement *placement = coll->group->placement;
    size_t bytes = placement && placement->host_count > 1
                       ? (size_t)placement->network.rails * BYTES_ON_A_RAIL
                       : BYTES_OTHERWISE;
    return VBI_CLAMP(bytes / VBI_MAX(len, 1), FEWEST, VBI_TRANSFERS_MAX / 2);
}
