/*
 * The schedules of reductions.
 *
 * A result's bits must not depend on timing, transport or placement. So the call, its length and
 * the number of ranks alone choose the order in which operands are combined. Most schedules use the
 * pairwise order, and so may stand in for each other:
 *
 *   ((a0 + a1) + (a2 + a3)) + ((a4 + a5) + a6)
 *
 * They take it in levels. A level joins up to 2^k neighbouring blocks of ranks into one, so the
 * lowest levels stay within a host wherever a host's ranks are neighbours.
 */
#pragma once

#include "group/call.h"
#include "group/combine.h"
#include "group/placement.h"

struct vbi_reduction {
    struct vbi_coll *coll;
    vbi_kernel *kernel;
    size_t unit; /* the size of an element */
    const uint8_t *in;
    size_t len;   /* of @in */
    uint8_t *out; /* NULL on a rank that gets no result */
    bool has_mem;
    bool rounds; /* so the order of the operands matters */
    int root;

    /* Schedules count places. Unless the order matters, ranks of one host get neighbouring ones. */
    int place;
    const int *ranks; /* by place; NULL if each rank's place is its number */
};

enum {
    /* Long enough to hide the cost of a transfer, and short enough to stay in the cache. */
    VBI_REDUCTION_SEGMENT = 256 * 1024,
    VBI_REDUCTION_RAILS_MAX = 8,
    VBI_LEVELS_MAX = 16,
    VBI_LEVEL_BITS_MAX = 5,
};

/* Level i joins blocks of 2^shifts[i] places. The last level joins all. */
struct vbi_levels {
    int count;
    uint8_t shifts[VBI_LEVELS_MAX + 1];
};

/* The blocks that one level joins, around one place. */
struct vbi_blocks {
    int first, width; /* in places; the last block may be short */
    int count, own;
};

static inline struct vbi_blocks vbi_blocks_at(const struct vbi_reduction *call,
                                              const struct vbi_levels *levels, int level)
{
    int shift = levels->shifts[level], next = levels->shifts[level + 1];
    int first = call->place >> next << next;
    int last = VBI_MIN(first + (1 << next), call->coll->size) - 1;
    return (struct vbi_blocks){first, 1 << shift, ((last - first) >> shift) + 1,
                               (call->place - first) >> shift};
}

static inline int vbi_rank_at(const struct vbi_reduction *call, int place)
{
    return call->ranks ? call->ranks[place] : place;
}

struct vbi_range {
    size_t offset, len;
};

/* Part @index of @whole, in @count parts that differ by one element at most. */
static inline struct vbi_range vbi_range_part(struct vbi_range whole, size_t unit, size_t count,
                                              size_t index)
{
    size_t each = whole.len / unit / count, longer = whole.len / unit % count;
    return (struct vbi_range){whole.offset + (index * each + VBI_MIN(index, longer)) * unit,
                              (each + (index < longer)) * unit};
}

static inline size_t vbi_divide_up(size_t value, size_t divisor)
{
    return (value + divisor - 1) / divisor;
}

/* A transfer needs a segment for each rail to fill them all. */
static inline size_t vbi_reduction_rails(const struct vbi_placement *placement)
{
    return placement && placement->host_count > 1
               ? VBI_CLAMP(placement->network.rails / placement->most_ranks, 1,
                           VBI_REDUCTION_RAILS_MAX)
               : 1;
}

/* The buffers of a call's segments. NULL if the call has failed. */
static inline uint8_t *vbi_reduction_scratch(const struct vbi_reduction *call, size_t len)
{
    struct vbi_coll *coll = call->coll;
    size_t most = 4 * VBI_REDUCTION_SEGMENT * vbi_reduction_rails(coll->group->placement);
    uint8_t *pinned = call->has_mem
                          ? vbi_pinned_scratch_get(&coll->run->pinned_scratch,
                                                   coll->group->ctx->worker.domain, len, most)
                          : NULL;
    return pinned ? pinned : vbi_coll_scratch(coll, len);
}

static inline void vbi_reduction_combine(const struct vbi_reduction *call, uint8_t *out,
                                         const uint8_t *a, const uint8_t *b, size_t len)
{
    vbi_coll_combine(call->coll, call->kernel, out, a, b, len);
}

/* The operand of each of two or more blocks, @len bytes long. */
struct vbi_operands {
    const struct vbi_blocks *blocks;
    const uint8_t *own;
    uint8_t *others; /* side by side, in order; they are overwritten */
    size_t len;
};

static inline uint8_t *vbi_other_operand(const struct vbi_operands *operands, int block)
{
    return operands->others + (block - (block > operands->blocks->own)) * operands->len;
}

/* Combine them in the pairwise order. @out may be the own operand, or the first other one. */
static inline void vbi_combine_pairwise(const struct vbi_reduction *call, uint8_t *out,
                                        const struct vbi_operands *operands)
{
    uint8_t *partial[1 << VBI_LEVEL_BITS_MAX];
    int count = operands->blocks->count;
    for (int block = 0; block < count; block++)
        partial[block] = block == operands->blocks->own ? NULL : vbi_other_operand(operands, block);
    for (int step = 1; step < count; step *= 2) {
        for (int block = 0; block + step < count; block += 2 * step) {
            uint8_t *a = partial[block], *b = partial[block + step];
            partial[block] = 2 * step >= count ? out : a ? a : b;
            vbi_reduction_combine(call, partial[block], a ? a : operands->own,
                                  b ? b : operands->own, operands->len);
        }
    }
}
