/* Reductions round a ring of two ranks or more. No schedule sends fewer bytes from each rank. */
#pragma once

#include "group/reduction.h"

void vbi_reduce_scatter_by_ring(const struct vbi_reduction *call);
void vbi_all_reduce_by_ring(const struct vbi_reduction *call);
