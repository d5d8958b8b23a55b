/* A set of address ranges, which may overlap, searched in logarithmic time. It never allocates. */
#ifndef FABRIC_BASE_INTERVALS_H
#define FABRIC_BASE_INTERVALS_H

#include <stdint.h>

struct interval {
    uint64_t start, end;
    struct interval *left, *right;
    uint64_t highest_end; /* in this subtree */
};

/* A set is a pointer to its root, and NULL when empty. */
void intervals_add(struct interval **set, struct interval *interval);
void intervals_remove(struct interval **set, struct interval *interval);

/* Call @found for each member that overlaps @start to @end. It must not change the set. */
void intervals_find(struct interval *set, uint64_t start, uint64_t end,
                    void (*found)(struct interval *interval, void *argument), void *argument);

#endif
