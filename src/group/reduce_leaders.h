/* Short reductions in the pairwise order, for any number of ranks. Vectors travel whole. */
#pragma once

#include "group/reduction.h"

void vbi_reduce_by_leaders(const struct vbi_reduction *call, const struct vbi_levels *levels);

/* If the last level @exchanges, that saves a hop and costs more messages. */
void vbi_all_reduce_by_leaders(const struct vbi_reduction *call, const struct vbi_levels *levels,
                               bool exchanges);
