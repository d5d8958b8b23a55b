/*
 * The length and the number of ranks choose the order of the operands. Only then do the placement
 * and the costs choose among the schedules that have that order.
 */
#include "group/reduce_choice.h"

#include "group/algorithms.h"
#include "group/reduce_halving.h"
#include "group/reduce_leaders.h"
#include "group/reduce_pair.h"
#include "group/reduce_ring.h"
#include "group/reduce_tree.h"
#include "group/survey.h"

enum {
    /* These decide the order, so a change to one changes the bits of results. */
    SHORT_MAX = 16 * 1024,
    ODD_FACTOR_MAX = 7,
    RING_BLOCK_MIN = 16 * 1024 + 1, /* below this, the ring's many steps cost more */
    LONG_BLOCK_MIN = 64 * 1024,     /* from here on they cost next to nothing */
    SHORT_SCATTER_BLOCK_MAX = 1024,

    /* These decide only the time. */
    TINY_MAX = 1024, /* so short that a message costs more than its bytes */
    RADIX_BITS = 3,
    RADIX = 1 << RADIX_BITS,
    HALVING_SEGMENT = 2 * VBI_REDUCTION_SEGMENT,
};

static int bits_for(int count)
{
    return count > 1 ? 32 - __builtin_clz(count - 1) : 0;
}

static int odd_factor(int count)
{
    return count >> __builtin_ctz(count);
}

static bool is_pairwise(size_t len, int size)
{
    int odd = odd_factor(size);
    return len <= SHORT_MAX || odd == 1 || (odd <= ODD_FACTOR_MAX && len / size < LONG_BLOCK_MIN);
}

static const struct vbi_placement *placement_of(const struct vbi_reduction *call)
{
    return call->coll->group->placement;
}

static const struct vbi_costs *costs_of(const struct vbi_placement *placement)
{
    return placement->host_count > 1 ? &placement->network : &placement->local;
}

/* Blocks of 2^this places each lie within a host, if the other hosts are like the first. */
static int bits_within_host(const struct vbi_reduction *call)
{
    const struct vbi_placement *placement = placement_of(call);
    if (!placement || placement->host_count == 1)
        return 0;
    int bits = __builtin_ctz(placement->hosts[0].count);
    int last = (1 << bits) - 1;
    return call->ranks || placement->by_host[last] == last ? bits : 0;
}

/*
 * Levels of up to @bits, of which only the last goes beyond @shift_max. Long transfers go best one
 * at a time, so above the ranks of a host a level has one bit while parts of @range_len are long.
 */
static struct vbi_levels plan_levels(const struct vbi_reduction *call, int bits, size_t range_len,
                                     int shift_max)
{
    struct vbi_levels levels = {0};
    int all = bits_for(call->coll->size), local = VBI_MIN(bits_within_host(call), shift_max);
    for (int shift = 0; shift < all; levels.shifts[++levels.count] = shift) {
        if (shift < local)
            shift = VBI_MIN(shift + bits, local);
        else if (range_len >> (shift + bits) > VBI_ONE_MESSAGE_MAX && shift < shift_max)
            shift++;
        else
            shift = shift + bits >= all ? all : VBI_MIN(shift + bits, shift_max);
    }
    return levels;
}

/* A wider level takes longer to send, and saves hops. A crowded host pays most for its hops. */
static int bits_for_leaders(const struct vbi_placement *placement, size_t len)
{
    if (!placement)
        return len <= TINY_MAX ? RADIX_BITS : 2;
    const struct vbi_costs *costs = costs_of(placement);
    if (vbi_placement_is_crowded(placement))
        return len <= TINY_MAX ? VBI_LEVEL_BITS_MAX : len <= SHORT_MAX ? 2 : 1;
    if (len <= TINY_MAX || (RADIX - 1) * vbi_wire_ns(costs, len) <= 2 * costs->latency_ns)
        return RADIX_BITS;
    return 2;
}

static struct vbi_levels levels_for_leaders(const struct vbi_reduction *call)
{
    return plan_levels(call, bits_for_leaders(placement_of(call), call->len), 0, VBI_LEVELS_MAX);
}

/* Halving takes one hop more than leaders do, and its messages are an eighth as long. */
static bool gains_by_halving(const struct vbi_reduction *call)
{
    const struct vbi_costs *costs = costs_of(placement_of(call));
    if (odd_factor(call->coll->size) > ODD_FACTOR_MAX)
        return false;
    if (vbi_placement_is_crowded(placement_of(call)))
        return call->len > VBI_REDUCTION_SEGMENT || call->len / call->coll->size > SHORT_MAX;
    uint64_t hop_ns = costs->latency_ns + 2 * (RADIX - 1) * costs->overhead_ns;
    return call->len > SHORT_MAX ||
           (call->len > TINY_MAX && (RADIX - 1) * vbi_wire_ns(costs, call->len) > hop_ns);
}

/* Steps overlap where some use the hosts' memory and others their ports. */
static struct vbi_halving_terms terms_for_halving(const struct vbi_reduction *call)
{
    const struct vbi_placement *placement = placement_of(call);
    int shift_max = __builtin_ctz(placement->size);
    if (placement->host_count > 1) {
        size_t segment_len = HALVING_SEGMENT * vbi_reduction_rails(placement);
        bool overlaps = bits_within_host(call) > 0;
        size_t range_len = overlaps ? VBI_MIN(call->len, segment_len) : call->len;
        return (struct vbi_halving_terms){plan_levels(call, RADIX_BITS, range_len, shift_max),
                                          segment_len, overlaps};
    }
    /* Ranks that take turns on a CPU want few and long transfers. */
    if (vbi_placement_is_crowded(placement))
        return (struct vbi_halving_terms){plan_levels(call, RADIX_BITS, SIZE_MAX, shift_max),
                                          2 * HALVING_SEGMENT, .overlaps_steps = false};
    return (struct vbi_halving_terms){plan_levels(call, RADIX_BITS, 0, shift_max), HALVING_SEGMENT,
                                      .overlaps_steps = true};
}

static void all_reduce_as_placed(struct vbi_coll *coll, const void *arguments)
{
    const struct vbi_placement *placement = coll->group->placement;
    struct vbi_reduction call = *(const struct vbi_reduction *)arguments;
    call.coll = coll;
    if (!call.rounds) {
        call.place = vbi_team_of_all(placement, coll->rank).own;
        call.ranks = placement->by_host;
    }
    if (!is_pairwise(call.len, coll->size)) {
        if (call.len / coll->size >= RING_BLOCK_MIN)
            vbi_all_reduce_by_ring(&call);
        else
            vbi_all_reduce_by_tree(&call, 2);
    } else if (coll->size == 2 && placement->host_count == 1 && placement->has_shm &&
               !placement->is_oversubscribed) {
        vbi_all_reduce_pair_in_pieces(&call);
    } else if (coll->size == 2 || gains_by_halving(&call)) {
        struct vbi_halving_terms terms = terms_for_halving(&call);
        vbi_all_reduce_by_halving(&call, &terms);
    } else {
        struct vbi_levels levels = levels_for_leaders(&call);
        vbi_all_reduce_by_leaders(&call, &levels, !vbi_placement_is_crowded(placement));
    }
}

void vbi_all_reduce(const struct vbi_reduction *call)
{
    if (call->coll->size == 2 && call->len <= TINY_MAX)
        vbi_all_reduce_pair(call);
    else
        vbi_coll_with_placement(call->coll, all_reduce_as_placed, call, sizeof *call);
}

static void reduce_as_placed(struct vbi_coll *coll, const void *arguments)
{
    const struct vbi_placement *placement = coll->group->placement;
    struct vbi_reduction call = *(const struct vbi_reduction *)arguments;
    call.coll = coll;
    if (placement && !call.rounds) {
        call.place = vbi_team_of_all(placement, coll->rank).own;
        call.root = vbi_team_of_all(placement, call.root).own;
        call.ranks = placement->by_host;
    }
    struct vbi_levels levels = levels_for_leaders(&call);
    vbi_reduce_by_leaders(&call, &levels);
}

/* Each link of a chain carries the vector only once, but it needs a segment for each rank. */
void vbi_reduce(const struct vbi_reduction *call)
{
    bool fills_chain = call->len / VBI_REDUCTION_SEGMENT >= (size_t)call->coll->size;
    if (call->len <= SHORT_MAX)
        vbi_coll_without_survey(call->coll, reduce_as_placed, call, sizeof *call);
    else
        vbi_reduce_by_tree(call, call->root, fills_chain ? 1 : 2);
}

void vbi_reduce_scatter(const struct vbi_reduction *call)
{
    struct vbi_coll *coll = call->coll;
    size_t block_len = call->len / coll->size;
    if (block_len && (coll->size == 2 || block_len > SHORT_SCATTER_BLOCK_MAX ||
                      call->len > VBI_REDUCTION_SEGMENT)) {
        vbi_reduce_scatter_by_ring(call);
        return;
    }
    struct vbi_reduction whole = *call;
    whole.out = coll->rank == 0 ? vbi_coll_scratch(coll, call->len) : NULL;
    if (!placement_of(call))
        vbi_survey(coll);
    vbi_reduce(&whole);
    if (vbi_coll_await_all(coll))
        vbi_scatter(coll, whole.out, call->out, block_len, 0);
}
