/*
 * Scatter, gather, and the broadcast of short messages.
 *
 * Short pieces travel along a tree. The ranks are cut into aligned blocks of radix, radix^2,
 * ..., and a block is led by the root if it holds that, and else by its first rank. So a subtree is
 * a run of ranks, whose pieces lie side by side, and most connections serve every root.
 *
 *   radix 3, root 4:     4 ---- 0 ---- 1, 2
 *                        |----- 6 ---- 7, 8
 *                        `----- 3, 5
 */
#include "group/algorithms.h"

enum {
    CHILDREN_MAX = 4 * VBI_WIDE_RADIX, /* at any radix up to that, for VB_RANKS_MAX */
    TREE_PIECE_MAX = 2048,             /* above this, passing pieces on costs more than it saves */
};

struct block {
    int first, count;
};

/* In members of a team. */
struct tree {
    int parent; /* -1 at the root */
    struct block own;
    int child_count;
    struct block children[CHILDREN_MAX]; /* each led by its first rank; the largest come first */
};

static struct block block_at(int first, int span, int size)
{
    return (struct block){first, VBI_MIN(span, size - first)};
}

static void plan_tree(const struct vbi_team *team, int root, int radix, struct tree *tree)
{
    int rank = team->own, size = team->size, leader = root, span = 1;
    while (span < size)
        span *= radix;
    struct block whole = tree->own = block_at(0, span, size);
    tree->parent = -1;
    tree->child_count = 0;
    while (span > 1) {
        span /= radix;
        struct block mine = block_at(rank - rank % span, span, size);
        for (int first = whole.first; rank == leader && first < whole.first + whole.count;
             first += span)
            if (first != mine.first)
                tree->children[tree->child_count++] = block_at(first, span, size);
        if (leader < mine.first || leader >= mine.first + span) {
            if (rank == mine.first) {
                tree->parent = leader;
                tree->own = mine;
            }
            leader = mine.first;
        }
        whole = mine;
    }
}

void vbi_broadcast_by_tree(struct vbi_coll *coll, const struct vbi_team *team, uint8_t *buf,
                           size_t len, int root, int radix)
{
    struct tree tree;
    plan_tree(team, root, radix, &tree);
    if (tree.parent >= 0)
        vbi_coll_recv(coll, vbi_team_rank(team, tree.parent), buf, len);
    vbi_coll_await_receives(coll, 0);
    /* If ranks take turns as root, all wait for the next one, so send to that rank first. */
    int first = 0;
    while (first < tree.child_count && tree.children[first].count == 1 &&
           tree.children[first].first < team->own)
        first++;
    for (int i = 0; i < tree.child_count; i++)
        vbi_coll_send(coll,
                      vbi_team_rank(team, tree.children[(first + i) % tree.child_count].first), buf,
                      len);
}

/* Where a child's pieces lie among those of this rank's subtree. */
static size_t offset_of(const struct tree *tree, int rank, size_t len)
{
    return (size_t)(rank - tree->own.first) * len;
}

static void scatter_by_tree(struct vbi_coll *coll, const uint8_t *all, uint8_t *mine, size_t len,
                            int root)
{
    struct vbi_team team = vbi_team_by_rank(coll);
    struct tree tree;
    plan_tree(&team, root, VBI_WIDE_RADIX, &tree);
    const uint8_t *pieces = all;
    if (tree.parent >= 0) {
        uint8_t *received = tree.child_count ? vbi_coll_scratch(coll, tree.own.count * len) : mine;
        vbi_coll_recv(coll, tree.parent, received, tree.own.count * len);
        if (!vbi_coll_await_receives(coll, 0))
            return;
        pieces = received;
    }
    for (const struct block *child = tree.children; child < tree.children + tree.child_count;
         child++)
        vbi_coll_send(coll, child->first, pieces + offset_of(&tree, child->first, len),
                      child->count * len);
    vbi_coll_copy(coll, mine, pieces + offset_of(&tree, coll->rank, len), len);
}

void vbi_scatter(struct vbi_coll *coll, const uint8_t *all, uint8_t *mine, size_t len, int root)
{
    if (len <= TREE_PIECE_MAX) {
        scatter_by_tree(coll, all, mine, len, root);
    } else if (coll->rank != root) {
        vbi_coll_recv(coll, root, mine, len);
    } else {
        for (int step = 1; step < coll->size; step++) {
            int rank = (root + step) % coll->size;
            vbi_coll_send(coll, rank, all + rank * len, len);
        }
        vbi_coll_copy(coll, mine, all + root * len, len);
    }
}

/* The smallest subtrees are ready first. */
static void collect_children(struct vbi_coll *coll, const struct vbi_team *team,
                             const struct tree *tree, uint8_t *pieces, size_t len)
{
    for (const struct block *child = tree->children + tree->child_count; child-- > tree->children;)
        vbi_coll_recv(coll, vbi_team_rank(team, child->first),
                      pieces + offset_of(tree, child->first, len), child->count * len);
    vbi_coll_await_receives(coll, 0);
    if (tree->parent >= 0)
        vbi_coll_send(coll, vbi_team_rank(team, tree->parent), pieces, tree->own.count * len);
}

void vbi_gather_in_place(struct vbi_coll *coll, const struct vbi_team *team, uint8_t *all,
                         size_t len, int radix)
{
    struct tree tree;
    plan_tree(team, 0, radix, &tree);
    collect_children(coll, team, &tree, all + tree.own.first * len, len);
}

static void gather_by_tree(struct vbi_coll *coll, const uint8_t *mine, uint8_t *all, size_t len,
                           int root)
{
    struct vbi_team team = vbi_team_by_rank(coll);
    struct tree tree;
    plan_tree(&team, root, VBI_WIDE_RADIX, &tree);
    if (tree.parent >= 0 && !tree.child_count) {
        vbi_coll_send(coll, tree.parent, mine, len);
        return;
    }
    uint8_t *pieces = tree.parent < 0 ? all : vbi_coll_scratch(coll, tree.own.count * len);
    if (!pieces)
        return;
    vbi_coll_copy(coll, pieces + offset_of(&tree, coll->rank, len), mine, len);
    collect_children(coll, &team, &tree, pieces, len);
}

void vbi_gather(struct vbi_coll *coll, const uint8_t *mine, uint8_t *all, size_t len, int root)
{
    if (len <= TREE_PIECE_MAX) {
        gather_by_tree(coll, mine, all, len, root);
    } else if (coll->rank != root) {
        vbi_coll_send(coll, root, mine, len);
    } else {
        /* A long message waits at its sender, so the root's open receives bound the fan-in. */
        for (int step = 1; step < coll->size; step++) {
            int rank = (root + step) % coll->size;
            vbi_coll_await_receives(coll, vbi_fan_in(coll, len) - 1);
            vbi_coll_recv(coll, rank, all + rank * len, len);
        }
        vbi_coll_copy(coll, all + root * len, mine, len);
    }
}
