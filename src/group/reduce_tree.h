/* Reductions along a tree, in segments. With a @radix of 1 the tree is a chain. */
#pragma once

#include "group/reduction.h"

/* Other ranks than @root may use their output, if they have one, for partial results. */
void vbi_reduce_by_tree(const struct vbi_reduction *call, int root, int radix);

void vbi_all_reduce_by_tree(const struct vbi_reduction *call, int radix);
