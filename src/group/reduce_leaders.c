/*
 * Each block has a leader: the root if that is in it, or else its first place. At each level the
 * leaders send what they have to the leader of the joined block. An all-reduce returns the result
 * the same way, but its last leaders may all send to each other.
 *
 *   12 ranks, blocks of 4:    1 2 3     5 6 7     9 10 11
 *                              \|/       \|/       \|/
 *                               0 <-----> 4 <-----> 8     and 0 <-----> 8
 */
#include "group/reduce_leaders.h"

struct climb {
    const struct vbi_reduction *call;
    int root;      /* its place */
    int led;       /* so many levels bring this rank the operands of all their blocks */
    int parent;    /* the rank that leads the next level, or -1 */
    unsigned open; /* receives */
    struct vbi_blocks blocks[VBI_LEVELS_MAX];
};

static int leader_of(const struct climb *climb, int first, int width)
{
    return climb->root >= first && climb->root < first + width ? climb->root : first;
}

static int leading_rank(const struct climb *climb, const struct vbi_blocks *blocks, int block)
{
    return vbi_rank_at(climb->call,
                       leader_of(climb, blocks->first + block * blocks->width, blocks->width));
}

static void plan(struct climb *climb, const struct vbi_levels *levels, bool exchanges)
{
    const struct vbi_reduction *call = climb->call;
    climb->parent = -1;
    climb->open = 0;
    for (climb->led = 0; climb->led < levels->count; climb->led++) {
        struct vbi_blocks *blocks = &climb->blocks[climb->led];
        *blocks = vbi_blocks_at(call, levels, climb->led);
        int leader = leader_of(climb, blocks->first, blocks->count * blocks->width);
        if (leader != call->place && !(exchanges && climb->led == levels->count - 1)) {
            climb->parent = vbi_rank_at(call, leader);
            return;
        }
        climb->open += blocks->count - 1;
    }
}

/* Each starts behind itself, so that no two that exchange send to one rank at once. */
static void send_to_others(const struct climb *climb, int level, const uint8_t *bytes)
{
    const struct vbi_blocks *blocks = &climb->blocks[level];
    for (int i = blocks->own + 1; i < blocks->own + blocks->count; i++)
        vbi_coll_send(climb->call->coll,
                      leading_rank(climb, blocks, i < blocks->count ? i : i - blocks->count), bytes,
                      climb->call->len);
}

/* All levels at once, so that a rank that fails is found while another is late. */
static void receive_operands(const struct climb *climb, uint8_t *buf)
{
    const struct vbi_reduction *call = climb->call;
    for (const struct vbi_blocks *blocks = climb->blocks; blocks < climb->blocks + climb->led;
         blocks++) {
        for (int block = 0; block < blocks->count; block++) {
            if (block == blocks->own)
                continue;
            vbi_coll_recv(call->coll, leading_rank(climb, blocks, block), buf, call->len);
            buf += call->len;
        }
    }
}

/* Afterwards the parent is being sent this rank's partial result, or else the output is whole. */
static void go_up(struct climb *climb, const struct vbi_levels *levels, bool exchanges)
{
    const struct vbi_reduction *call = climb->call;
    struct vbi_coll *coll = call->coll;
    plan(climb, levels, exchanges);
    const uint8_t *partial = call->in;
    uint8_t *buf = climb->open ? vbi_reduction_scratch(call, climb->open * call->len) : NULL;
    if (climb->open && !buf)
        return;
    if (exchanges && levels->count == 1)
        send_to_others(climb, 0, partial);
    receive_operands(climb, buf);
    for (int level = 0; level < climb->led; level++) {
        const struct vbi_blocks *blocks = &climb->blocks[level];
        bool is_last = level == levels->count - 1;
        if (exchanges && is_last && level > 0)
            send_to_others(climb, level, partial);
        if (blocks->count == 1)
            continue;
        climb->open -= blocks->count - 1;
        if (!vbi_coll_await_receives(coll, climb->open) || !vbi_coll_await_sends(coll, 0))
            return;
        uint8_t *result = is_last ? call->out : buf;
        vbi_combine_pairwise(call, result, &(struct vbi_operands){blocks, partial, buf, call->len});
        partial = result;
        buf += (blocks->count - 1) * call->len;
    }
    if (climb->parent >= 0)
        vbi_coll_send(coll, climb->parent, partial, call->len);
}

void vbi_reduce_by_leaders(const struct vbi_reduction *call, const struct vbi_levels *levels)
{
    struct climb climb;
    climb.call = call;
    climb.root = call->root;
    go_up(&climb, levels, false);
}

void vbi_all_reduce_by_leaders(const struct vbi_reduction *call, const struct vbi_levels *levels,
                               bool exchanges)
{
    struct climb climb;
    climb.call = call;
    climb.root = 0;
    go_up(&climb, levels, exchanges);
    if (climb.parent >= 0) {
        vbi_coll_await_sends(call->coll, 0);
        vbi_coll_recv(call->coll, climb.parent, call->out, call->len);
        vbi_coll_await_receives(call->coll, 0);
    }
    for (int level = VBI_MIN(climb.led, levels->count - exchanges); level-- > 0;)
        send_to_others(&climb, level, call->out);
}
