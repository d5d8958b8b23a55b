/*
 * Recursive halving and doubling, with any radix. On the way up, each level cuts a rank's range of
 * the vector into a part for each block. The rank combines its own block's part, which it gets from
 * its counterpart in each other block. On the way down the results travel back along those paths.
 * A last level of two blocks may do both at once, by exchanging the whole range.
 *
 *   4 ranks, two levels of 2:    step 0           step 1        step 2
 *   rank 0                       [a0+a1|     ]    [sum|   ]     [sum|sum]
 *   rank 1                       [     |a0+a1]    [   |sum]     [sum|sum]
 *
 * A step is made of hops, one for each segment. In each round it starts one, and then awaits and
 * combines the one before. Where steps overlap, the vector is cut into segments before the first,
 * and each step runs two rounds behind the last. Otherwise each step cuts its own range.
 */
#include "group/reduce_halving.h"

struct level {
    struct vbi_blocks blocks;
    bool exchanges;
    size_t hops;
    size_t slot_offset; /* of its operands, in a half of the scratch memory */
};

struct halving {
    const struct vbi_reduction *call;
    bool overlaps_steps;
    size_t segment_len;
    int level_count, step_count;
    uint8_t *scratch; /* even hops use one half, and odd ones the other */
    size_t half_len;
    struct level levels[VBI_LEVELS_MAX];
    size_t first_rounds[2 * VBI_LEVELS_MAX]; /* by step */
};

struct hop {
    const struct level *level;
    size_t index;
    bool goes_up;
    const uint8_t *source;
    struct vbi_range whole, own;
};

static const struct level *level_of(const struct halving *halving, int step)
{
    return &halving->levels[step < halving->level_count ? step : halving->step_count - 1 - step];
}

static struct vbi_range share_of(const struct halving *halving, const struct level *level,
                                 struct vbi_range whole, int block)
{
    return level->exchanges
               ? whole
               : vbi_range_part(whole, halving->call->unit, level->blocks.count, block);
}

/* What @hop moves of the share of @block. */
static struct vbi_range part_for(const struct halving *halving, const struct hop *hop, int block)
{
    struct vbi_range share = share_of(halving, hop->level, hop->whole, block);
    return halving->overlaps_steps
               ? share
               : vbi_range_part(share, halving->call->unit, hop->level->hops, hop->index);
}

static struct hop hop_of(const struct halving *halving, int step, size_t index)
{
    const struct vbi_reduction *call = halving->call;
    struct hop hop = {level_of(halving, step), index, .goes_up = step < halving->level_count,
                      .source = step ? call->out : call->in, .whole = {0, call->len}};
    if (halving->overlaps_steps) {
        hop.whole.offset = index * halving->segment_len;
        hop.whole.len = VBI_MIN(halving->segment_len, call->len - hop.whole.offset);
    }
    for (const struct level *below = halving->levels; below < hop.level; below++)
        hop.whole = share_of(halving, below, hop.whole, below->blocks.own);
    hop.own = part_for(halving, &hop, hop.level->blocks.own);
    return hop;
}

static struct vbi_operands operands_of(const struct halving *halving, const struct hop *hop)
{
    uint8_t *half = halving->scratch + hop->index % 2 * halving->half_len;
    return (struct vbi_operands){&hop->level->blocks, hop->source + hop->own.offset,
                                 half + hop->level->slot_offset, hop->own.len};
}

static int counterpart(const struct halving *halving, const struct hop *hop, int block)
{
    const struct vbi_blocks *blocks = &hop->level->blocks;
    return vbi_rank_at(halving->call, halving->call->place + (block - blocks->own) * blocks->width);
}

static void send_part(const struct halving *halving, const struct hop *hop, int block)
{
    struct vbi_range range = hop->goes_up ? part_for(halving, hop, block) : hop->own;
    vbi_coll_send(halving->call->coll, counterpart(halving, hop, block), hop->source + range.offset,
                  range.len);
}

static void receive_part(const struct halving *halving, const struct hop *hop, int block)
{
    const struct vbi_reduction *call = halving->call;
    int rank = counterpart(halving, hop, block);
    if (!hop->goes_up) {
        struct vbi_range range = part_for(halving, hop, block);
        vbi_coll_recv(call->coll, rank, call->out + range.offset, range.len);
        return;
    }
    struct vbi_operands operands = operands_of(halving, hop);
    if (operands.blocks->count > 2)
        vbi_coll_recv(call->coll, rank, vbi_other_operand(&operands, block), operands.len);
    else
        vbi_coll_recv_operand(call->coll, rank, operands.others, operands.len, call->kernel,
                              call->out + hop->own.offset, operands.own);
}

/* Start the hop that @step has in @round, if any. Gives the number of its receives. */
static unsigned start_hop(const struct halving *halving, int step, size_t round)
{
    size_t index = round - halving->first_rounds[step];
    if (index >= level_of(halving, step)->hops)
        return 0;
    struct hop hop = hop_of(halving, step, index);
    int count = hop.level->blocks.count, own = hop.level->blocks.own;
    for (int distance = 1; distance < count; distance++) {
        send_part(halving, &hop, (own + distance) % count);
        receive_part(halving, &hop, (own + count - distance) % count);
    }
    return count - 1;
}

/* A single operand has been combined by its receive. */
static void combine_hop(const struct halving *halving, int step, size_t round)
{
    const struct level *level = &halving->levels[step];
    size_t index = round - halving->first_rounds[step];
    if (index >= level->hops || level->blocks.count == 2)
        return;
    struct hop hop = hop_of(halving, step, index);
    struct vbi_operands operands = operands_of(halving, &hop);
    vbi_combine_pairwise(halving->call, halving->call->out + hop.own.offset, &operands);
}

static void plan_levels(struct halving *halving, const struct vbi_levels *levels)
{
    const struct vbi_reduction *call = halving->call;
    size_t unit = call->unit, segment_len = halving->segment_len;
    size_t range_len = halving->overlaps_steps ? VBI_MIN(segment_len, call->len) : call->len;
    for (int i = 0; i < levels->count; i++) {
        struct level *level = &halving->levels[i];
        level->blocks = vbi_blocks_at(call, levels, i);
        size_t count = level->blocks.count;
        level->hops = vbi_divide_up(halving->overlaps_steps ? call->len : range_len, segment_len);
        /* An exchange waits for each send, which would hold up the hops behind it. */
        level->exchanges = i == levels->count - 1 && count == 2 &&
                           (range_len <= VBI_ONE_MESSAGE_MAX ||
                            (level->hops == 1 && 2 * range_len <= segment_len));
        range_len = level->exchanges ? range_len : vbi_divide_up(range_len, count * unit) * unit;
        size_t part_len = halving->overlaps_steps
                              ? range_len
                              : vbi_divide_up(range_len, level->hops * unit) * unit;
        level->slot_offset = halving->overlaps_steps ? halving->half_len : 0;
        halving->half_len = VBI_MAX(halving->half_len, level->slot_offset + (count - 1) * part_len);
    }
    halving->level_count = levels->count;
    halving->step_count = 2 * levels->count - halving->levels[levels->count - 1].exchanges;
}

/* Gives the number of rounds that start hops. */
static size_t plan_rounds(struct halving *halving)
{
    size_t first = 0, end = 0;
    for (int step = 0; step < halving->step_count; step++) {
        halving->first_rounds[step] = first;
        end = first + level_of(halving, step)->hops;
        first = halving->overlaps_steps ? first + 2 : end + 1;
    }
    return end;
}

/*
 * A card may confirm a send only behind later transfers, so sends are not awaited. What overwrites
 * a part that was sent is its own result, which shows that it has arrived.
 */
void vbi_all_reduce_by_halving(const struct vbi_reduction *call,
                               const struct vbi_halving_terms *terms)
{
    struct halving halving = {call, terms->overlaps_steps, .segment_len = terms->segment_len};
    plan_levels(&halving, &terms->levels);
    size_t rounds = plan_rounds(&halving), halves = call->len > terms->segment_len ? 2 : 1;
    halving.scratch = vbi_reduction_scratch(call, halves * halving.half_len);
    for (size_t round = 0; halving.scratch && round <= rounds; round++) {
        unsigned started = 0;
        for (int step = 0; step < halving.step_count; step++)
            started += start_hop(&halving, step, round);
        if (!vbi_coll_await_receives(call->coll, started))
            return;
        for (int step = 0; step < halving.level_count; step++)
            combine_hop(&halving, step, round - 1);
    }
}
