/* Long all-reduces in the pairwise order. No schedule sends fewer bytes from each rank. */
#pragma once

#include "group/reduction.h"

struct vbi_halving_terms {
    struct vbi_levels levels; /* of which every block must be whole */
    size_t segment_len;
    bool overlaps_steps; /* or else each ends before the next begins */
};

void vbi_all_reduce_by_halving(const struct vbi_reduction *call,
                               const struct vbi_halving_terms *terms);
