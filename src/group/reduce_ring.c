/*
 * The vector has a block for each rank. Block b starts at rank b + 1, and each rank in turn adds
 * its own part, so after n - 1 steps rank b has the result. An all-reduce passes it on for n - 1
 * more.
 *
 *   block 0 of 3:    rank 1 --> rank 2 --> rank 0 --> rank 1 --> rank 2
 *                     a1        a1+a2     a1+a2+a0      copy       copy
 *
 * A long block is cut into segments. In each round two of them make the whole trip, in lanes that
 * take turns, so that one is combined while the other travels. A hop is one step of one lane: the
 * rank receives a segment, and sends on what the lane's previous hop gave.
 */
#include "group/reduce_ring.h"

#include <assert.h>

enum {
    LANES = 2,
    ONE_LANE_MAX = 128 * 1024, /* of a block */
};

struct ring {
    const struct vbi_reduction *call;
    bool gathers; /* an all-reduce */
    size_t lanes, steps;
    size_t segment_count; /* of each block */
    size_t slot_len;
    uint8_t *scratch; /* two slots for each lane: one receives while the other is sent */
};

static size_t step_of(const struct ring *ring, size_t hop)
{
    return hop / ring->lanes % ring->steps;
}

/* The segment that the rank at @place receives in @hop. */
static struct vbi_range segment_of(const struct ring *ring, int place, size_t hop)
{
    const struct vbi_reduction *call = ring->call;
    size_t size = call->coll->size, round = hop / ring->lanes / ring->steps;
    struct vbi_range block = vbi_range_part((struct vbi_range){0, call->len}, call->unit, size,
                                            (place + 2 * size - 2 - step_of(ring, hop)) % size);
    return vbi_range_part(block, call->unit, ring->segment_count,
                          round * ring->lanes + hop % ring->lanes);
}

static bool combines(const struct ring *ring, size_t hop)
{
    return step_of(ring, hop) < (size_t)ring->call->coll->size - 1;
}

static uint8_t *slot_of(const struct ring *ring, size_t hop)
{
    return ring->scratch + hop % (2 * ring->lanes) * ring->slot_len;
}

/* Where the result of @hop, which received @segment, is kept. */
static uint8_t *result_of(const struct ring *ring, size_t hop, struct vbi_range segment)
{
    const struct vbi_reduction *call = ring->call;
    if (ring->gathers)
        return call->out + segment.offset;
    if (step_of(ring, hop) + 1 < ring->steps)
        return slot_of(ring, hop);
    return call->out + (segment.offset - call->len / call->coll->size * call->coll->rank);
}

static bool is_in_place(const struct vbi_reduction *call)
{
    return (uintptr_t)call->out - (uintptr_t)call->in < call->len;
}

/* A segment arrives where its result will be, unless input is still there. */
static uint8_t *buffer_for(const struct ring *ring, size_t hop, struct vbi_range segment)
{
    return is_in_place(ring->call) && combines(ring, hop) ? slot_of(ring, hop)
                                                          : result_of(ring, hop, segment);
}

static void start_hop(const struct ring *ring, size_t hop)
{
    struct vbi_coll *coll = ring->call->coll;
    int place = ring->call->place;
    int previous = (place + coll->size - 1) % coll->size, next = (place + 1) % coll->size;
    struct vbi_range arriving = segment_of(ring, place, hop);
    struct vbi_range leaving = segment_of(ring, next, hop);
    vbi_coll_send(coll, vbi_rank_at(ring->call, next),
                  step_of(ring, hop) ? result_of(ring, hop - ring->lanes, leaving)
                                     : ring->call->in + leaving.offset,
                  leaving.len);
    vbi_coll_recv(coll, vbi_rank_at(ring->call, previous), buffer_for(ring, hop, arriving),
                  arriving.len);
}

/* Awaiting the hop's send too frees every buffer that the lane's next hop may write. */
static bool finish_hop(const struct ring *ring, size_t hop, unsigned later_hops)
{
    const struct vbi_reduction *call = ring->call;
    if (!vbi_coll_await_receives(call->coll, later_hops) ||
        !vbi_coll_await_sends(call->coll, later_hops))
        return false;
    struct vbi_range segment = segment_of(ring, call->place, hop);
    if (combines(ring, hop))
        vbi_reduction_combine(call, result_of(ring, hop, segment), buffer_for(ring, hop, segment),
                              call->in + segment.offset, segment.len);
    return true;
}

static void run_ring(const struct vbi_reduction *call, bool gathers)
{
    assert(call->coll->size > 1 && call->len);
    size_t size = call->coll->size,
           block_len = vbi_divide_up(call->len, size * call->unit) * call->unit;
    struct ring ring = {call, gathers, .lanes = block_len > ONE_LANE_MAX ? LANES : 1,
                        .steps = (gathers ? 2 : 1) * (size - 1)};
    ring.segment_count = vbi_divide_up(block_len, ring.lanes * VBI_REDUCTION_SEGMENT) * ring.lanes;
    ring.slot_len = vbi_divide_up(block_len, ring.segment_count * call->unit) * call->unit;
    if ((is_in_place(call) || (!gathers && size > 2)) &&
        !(ring.scratch = vbi_reduction_scratch(call, 2 * ring.lanes * ring.slot_len)))
        return;

    size_t hops = ring.segment_count * ring.steps, started = 0;
    for (size_t hop = 0; hop < hops; hop++) {
        while (started < VBI_MIN(hop + ring.lanes, hops))
            start_hop(&ring, started++);
        if (!finish_hop(&ring, hop, started - hop - 1))
            return;
    }
}

void vbi_reduce_scatter_by_ring(const struct vbi_reduction *call)
{
    run_ring(call, false);
}

void vbi_all_reduce_by_ring(const struct vbi_reduction *call)
{
    run_ring(call, true);
}
