/* The choice of a schedule for each reduction of two ranks or more. */
#pragma once

#include "group/reduction.h"

void vbi_all_reduce(const struct vbi_reduction *call);
void vbi_reduce(const struct vbi_reduction *call);
void vbi_reduce_scatter(const struct vbi_reduction *call);
