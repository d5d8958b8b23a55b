/* Two ranks exchange their vectors. Both get the same bits, since two operands have no order. */
#pragma once

#include "group/reduction.h"

void vbi_all_reduce_pair(const struct vbi_reduction *call);

/* For shm. Each piece is one message, which is combined where it arrives. */
void vbi_all_reduce_pair_in_pieces(const struct vbi_reduction *call);
