/* Estimates of time, by which algorithms are chosen. They use integers, so all ranks agree. */
#pragma once

#include "group/placement.h"

enum {
    /* More partners in a round would gain little, and each needs a connection and adds to incast.
     */
    VBI_RADIX_MAX = 8
};

/* The rounds in which @size members are reached, if each round multiplies them by @radix. */
static inline int vbi_rounds(int size, int radix)
{
    int rounds = 0;
    for (int reached = 1; reached < size; reached *= radix)
        rounds++;
    return rounds;
}

/* Of those rounds, where a member sends @len bytes to each of its partners. */
static inline uint64_t vbi_rounds_ns(const struct vbi_team *team, int radix, size_t len)
{
    uint64_t each_ns = VBI_MAX(team->costs->overhead_ns, vbi_wire_ns(team->costs, len));
    return vbi_rounds(team->size, radix) * (team->costs->latency_ns + (radix - 1) * each_ns);
}

/* The radix for which that is least. */
static inline int vbi_best_radix(const struct vbi_team *team, size_t len)
{
    int best = 2;
    uint64_t best_ns = UINT64_MAX;
    for (int radix = 2; radix <= VBI_MIN(team->size, VBI_RADIX_MAX); radix++) {
        uint64_t ns = vbi_rounds_ns(team, radix, len);
        if (ns < best_ns) {
            best = radix;
            best_ns = ns;
        }
    }
    return best;
}
