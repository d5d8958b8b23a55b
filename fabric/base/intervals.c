/* A treap, ordered by start. A hash of each node's own address is its priority. */
#include "base/intervals.h"

#include <stdbool.h>
#include <stddef.h>

static uint64_t priority(const struct interval *node)
{
    uint64_t hash = (uintptr_t)node * 0x9e3779b97f4a7c15;
    return (hash ^ hash >> 32) * 0xd6e8feb86659fd93;
}

static bool comes_before(const struct interval *a, const struct interval *b)
{
    return a->start != b->start ? a->start < b->start : (uintptr_t)a < (uintptr_t)b;
}

static struct interval *updated(struct interval *node)
{
    node->highest_end = node->end;
    if (node->left && node->left->highest_end > node->highest_end)
        node->highest_end = node->left->highest_end;
    if (node->right && node->right->highest_end > node->highest_end)
        node->highest_end = node->right->highest_end;
    return node;
}

static void split(struct interval *tree, const struct interval *at, struct interval **before,
                  struct interval **after)
{
    if (!tree) {
        *before = *after = NULL;
    } else if (comes_before(tree, at)) {
        split(tree->right, at, &tree->right, after);
        *before = updated(tree);
    } else {
        split(tree->left, at, before, &tree->left);
        *after = updated(tree);
    }
}

static struct interval *join(struct interval *before, struct interval *after)
{
    if (!before || !after)
        return before ? before : after;
    if (priority(before) > priority(after)) {
        before->right = join(before->right, after);
        return updated(before);
    }
    after->left = join(before, after->left);
    return updated(after);
}

void intervals_add(struct interval **set, struct interval *interval)
{
    struct interval *root = *set;
    if (root && priority(root) > priority(interval)) {
        intervals_add(comes_before(interval, root) ? &root->left : &root->right, interval);
        updated(root);
    } else {
        split(root, interval, &interval->left, &interval->right);
        *set = updated(interval);
    }
}

void intervals_remove(struct interval **set, struct interval *interval)
{
    struct interval *root = *set;
    if (root == interval) {
        *set = join(root->left, root->right);
    } else if (root) {
        intervals_remove(comes_before(interval, root) ? &root->left : &root->right, interval);
        updated(root);
    }
}

void intervals_find(struct interval *set, uint64_t start, uint64_t end,
                    void (*found)(struct interval *interval, void *argument), void *argument)
{
    for (; set && set->highest_end > start; set = set->right) {
        intervals_find(set->left, start, end, found, argument);
        if (set->start >= end)
            return;
        if (set->end > start)
            found(set, argument);
    }
}
