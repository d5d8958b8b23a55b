/* Long all-reduces in the pairwise order. No schedule sends fewer bytes from each rank. */
#pragma once

#include "group/reduction.h"

/*
 * Every block of every level must be whole. Unless it @overlaps_steps, all segments take one step
 * before any takes the next.
 */
void vbi_all_reduce_by_halving(const struct vbi_reduction *call, const struct vbi_levels *levels,
                               size_t segment_len, bool overlaps_steps);
