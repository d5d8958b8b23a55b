/*
 * The tree is a heap, counted from the root, so no rank has more than radix children however many
 * ranks there are. A rank takes in one segment while it combines the one before and sends a third.
 *
 *   radix 2, root 0:     0 ---- 1 ---- 3, 4
 *                        `----- 2 ---- 5, 6
 */
#include "group/reduce_tree.h"

enum {
    SEGMENT = VBI_REDUCTION_SEGMENT,
    STAGES = 3,
};

struct tree {
    const struct vbi_reduction *call;
    int parent; /* -1 at the root */
    int first_child, child_count;
    size_t segment_count; /* an empty vector has one, so that ranks still compare their calls */
    uint8_t *scratch;     /* a segment for each child in each stage */
};

static struct tree plan_tree(const struct vbi_reduction *call, int root, int radix)
{
    int size = call->coll->size, place = (call->coll->rank - root + size) % size;
    int first = place * radix + 1;
    return (struct tree){
        .call = call,
        .parent = place ? ((place - 1) / radix + root) % size : -1,
        .first_child = first + root,
        .child_count = VBI_CLAMP(size - first, 0, radix),
        .segment_count = VBI_MAX((call->len + SEGMENT - 1) / SEGMENT, 1),
    };
}

static int child_rank(const struct tree *tree, int child)
{
    return (tree->first_child + child) % tree->call->coll->size;
}

static size_t segment_len(const struct tree *tree, size_t segment)
{
    return VBI_MIN(SEGMENT, tree->call->len - segment * SEGMENT);
}

/* Where a child's segment arrives: straight in the output, if that is free. */
static uint8_t *buffer_for(const struct tree *tree, size_t segment, int child)
{
    const struct vbi_reduction *call = tree->call;
    if (child == 0 && call->out && call->out != call->in)
        return call->out + segment * SEGMENT;
    return tree->scratch + (segment % STAGES * tree->child_count + child) * segment_len(tree, 0);
}

static void receive_segment(const struct tree *tree, size_t segment)
{
    for (int child = 0; child < tree->child_count; child++)
        vbi_coll_recv(tree->call->coll, child_rank(tree, child), buffer_for(tree, segment, child),
                      segment_len(tree, segment));
}

/* Returns where the result is. */
static const uint8_t *combine_segment(const struct tree *tree, size_t segment)
{
    const struct vbi_reduction *call = tree->call;
    const uint8_t *partial = call->in + segment * SEGMENT;
    for (int child = 0; child < tree->child_count; child++) {
        uint8_t *result = call->out ? call->out + segment * SEGMENT : buffer_for(tree, segment, 0);
        vbi_reduction_combine(call, result, partial, buffer_for(tree, segment, child),
                              segment_len(tree, segment));
        partial = result;
    }
    return partial;
}

void vbi_reduce_by_tree(const struct vbi_reduction *call, int root, int radix)
{
    struct vbi_coll *coll = call->coll;
    struct tree tree = plan_tree(call, root, radix);
    size_t slots = VBI_MIN(tree.segment_count, STAGES) * tree.child_count;
    if (slots && !(tree.scratch = vbi_reduction_scratch(call, slots * segment_len(&tree, 0))))
        return;
    receive_segment(&tree, 0);
    for (size_t segment = 0; segment < tree.segment_count; segment++) {
        bool has_next = segment + 1 < tree.segment_count;
        if (has_next && vbi_coll_await_sends(coll, STAGES - 2))
            receive_segment(&tree, segment + 1);
        if (!vbi_coll_await_receives(coll, has_next ? tree.child_count : 0))
            return;
        const uint8_t *result = combine_segment(&tree, segment);
        if (tree.parent >= 0)
            vbi_coll_send(coll, tree.parent, result, segment_len(&tree, segment));
    }
}

void vbi_all_reduce_by_tree(const struct vbi_reduction *call, int radix)
{
    struct vbi_coll *coll = call->coll;
    vbi_reduce_by_tree(call, 0, radix);
    vbi_coll_await_all(coll);

    const struct tree tree = plan_tree(call, 0, radix);
    for (size_t segment = 0; segment < tree.segment_count; segment++) {
        uint8_t *result = call->out + segment * SEGMENT;
        if (tree.parent >= 0)
            vbi_coll_recv(coll, tree.parent, result, segment_len(&tree, segment));
        if (!vbi_coll_await_receives(coll, 0))
            return;
        for (int child = 0; child < tree.child_count; child++)
            vbi_coll_send(coll, child_rank(&tree, child), result, segment_len(&tree, segment));
    }
}
