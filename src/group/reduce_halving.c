/*
 * Recursive halving and doubling, with any radix. On the way up, each level cuts a rank's range of
 * the vector into a part for each block. The rank combines its own block's part, which it gets from
 * its counterpart in each other block. On the way down the results travel back along those paths.
 * A last level of two blocks does both at once, by exchanging the whole range.
 *
 *   4 ranks, two levels of 2:    step 0        step 1         step 2
 *   rank 0                       [a0+a1|  ]    [sum|   ]      [sum|sum]
 *   rank 1                       [  |a0+a1]    [   |sum]      [sum|sum]
 *
 * A long vector is cut into segments, which follow each other a step apart. So the ports, the
 * memory of each host and the processors are all at work at once. A hop is one step of one segment.
 */
#include "group/reduce_halving.h"

enum {
    STEPS_MAX = 2 * VBI_LEVELS_MAX
};

struct halving {
    const struct vbi_reduction *call;
    int level_count, step_count;
    bool exchanges; /* in the last level */
    size_t segment_len, segment_count;
    struct vbi_blocks blocks[VBI_LEVELS_MAX];
    size_t slot_offsets[VBI_LEVELS_MAX + 1]; /* of each level's operands, in a half of `scratch` */
    uint8_t *scratch;                       /* even segments use one half, and odd ones the other */
    unsigned transfers;                     /* started so far, each way */
    unsigned transfers_after[STEPS_MAX][2]; /* the same, once a hop had started */
};

struct hop {
    const struct vbi_blocks *blocks;
    bool goes_up, is_exchange;
    struct vbi_range whole, own;
    struct vbi_operands operands;
};

static struct vbi_range part_for(const struct halving *halving, const struct hop *hop, int block)
{
    return hop->is_exchange
               ? hop->whole
               : vbi_range_part(hop->whole, halving->call->unit, hop->blocks->count, block);
}

static const uint8_t *source_of(const struct halving *halving, const struct hop *hop)
{
    return hop->blocks == halving->blocks ? halving->call->in : halving->call->out;
}

static struct hop hop_of(const struct halving *halving, size_t segment, int step)
{
    int level = step < halving->level_count ? step : halving->step_count - 1 - step;
    size_t offset = segment * halving->segment_len;
    struct hop hop = {.goes_up = step < halving->level_count,
                      .own = {offset, VBI_MIN(halving->segment_len, halving->call->len - offset)}};
    for (int i = 0; i <= level; i++) {
        hop.blocks = &halving->blocks[i];
        hop.is_exchange = halving->exchanges && i == halving->level_count - 1;
        hop.whole = hop.own;
        hop.own = part_for(halving, &hop, hop.blocks->own);
    }
    size_t half = segment % 2 * halving->slot_offsets[halving->level_count];
    hop.operands =
        (struct vbi_operands){hop.blocks, source_of(halving, &hop) + hop.own.offset,
                              halving->scratch + half + halving->slot_offsets[level], hop.own.len};
    return hop;
}

static int counterpart(const struct halving *halving, const struct hop *hop, int block)
{
    return vbi_rank_at(halving->call,
                       halving->call->place + (block - hop->blocks->own) * hop->blocks->width);
}

static void send_part(const struct halving *halving, const struct hop *hop, int block)
{
    const struct vbi_reduction *call = halving->call;
    struct vbi_range range = hop->goes_up ? part_for(halving, hop, block) : hop->own;
    const uint8_t *vector = hop->goes_up ? source_of(halving, hop) : call->out;
    vbi_coll_send(call->coll, counterpart(halving, hop, block), vector + range.offset, range.len);
}

static void receive_part(const struct halving *halving, const struct hop *hop, int block)
{
    const struct vbi_reduction *call = halving->call;
    int rank = counterpart(halving, hop, block);
    if (!hop->goes_up) {
        struct vbi_range range = part_for(halving, hop, block);
        vbi_coll_recv(call->coll, rank, call->out + range.offset, range.len);
    } else if (hop->blocks->count > 2) {
        vbi_coll_recv(call->coll, rank, vbi_other_operand(&hop->operands, block), hop->own.len);
    } else {
        vbi_coll_recv_operand(call->coll, rank, hop->operands.others, hop->own.len,
                              &(struct vbi_combination){call->kernel, call->out + hop->own.offset,
                                                        hop->operands.own});
    }
}

static void start_hop(struct halving *halving, size_t segment, int step)
{
    struct hop hop = hop_of(halving, segment, step);
    int count = hop.blocks->count, own = hop.blocks->own;
    for (int distance = 1; distance < count; distance++) {
        send_part(halving, &hop, (own + distance) % count);
        receive_part(halving, &hop, (own + count - distance) % count);
    }
    halving->transfers += count - 1;
    halving->transfers_after[step][segment % 2] = halving->transfers;
}

/* Awaiting the sends frees what the segment's later hops write. */
static bool finish_hop(const struct halving *halving, size_t segment, int step)
{
    const struct vbi_reduction *call = halving->call;
    unsigned later = halving->transfers - halving->transfers_after[step][segment % 2];
    if (!vbi_coll_await_sends(call->coll, later) || !vbi_coll_await_receives(call->coll, later))
        return false;
    if (step < halving->level_count && halving->blocks[step].count > 2) {
        struct hop hop = hop_of(halving, segment, step);
        vbi_combine_pairwise(call, call->out + hop.own.offset, &hop.operands);
    }
    return true;
}

static void plan(struct halving *halving, const struct vbi_levels *levels)
{
    const struct vbi_reduction *call = halving->call;
    size_t elements = VBI_MIN(halving->segment_len, call->len) / call->unit;
    for (int level = 0; level < levels->count; level++) {
        struct vbi_blocks blocks = halving->blocks[level] = vbi_blocks_at(call, levels, level);
        halving->exchanges = level == levels->count - 1 && blocks.count == 2;
        elements = halving->exchanges ? elements : vbi_divide_up(elements, blocks.count);
        halving->slot_offsets[level + 1] =
            halving->slot_offsets[level] + (blocks.count - 1) * elements * call->unit;
    }
    halving->level_count = levels->count;
    halving->step_count = 2 * levels->count - halving->exchanges;
    halving->segment_count = vbi_divide_up(call->len, halving->segment_len);
}

void vbi_all_reduce_by_halving(const struct vbi_reduction *call, const struct vbi_levels *levels,
                               size_t segment_len)
{
    struct halving halving = {call, .segment_len = segment_len};
    plan(&halving, levels);
    size_t segments = halving.segment_count, steps = halving.step_count;
    halving.scratch =
        vbi_reduction_scratch(call, VBI_MIN(segments, 2) * halving.slot_offsets[levels->count]);
    if (!halving.scratch)
        return;
    /* In each round a new segment starts, and then each older one takes its next step. */
    for (size_t round = 0; round < segments + steps; round++) {
        for (size_t step = round < segments ? 0 : round - segments + 1;
             step <= VBI_MIN(round, steps); step++) {
            if (step > 0 && !finish_hop(&halving, round - step, (int)step - 1))
                return;
            if (step < steps)
                start_hop(&halving, round - step, (int)step);
        }
    }
}
