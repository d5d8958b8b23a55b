/* The making and the end of a group, whether it is a whole job or a part of one. */
#pragma once

#include "group/group.h"

/* A member of @ctx, with no ranks or service yet. */
int vbi_group_create(vb_ctx *ctx, uint32_t depth, vb_group **group);

/* Before other ranks can learn of it. */
int vbi_group_set_ranks(vb_group *group, int rank, int size);

/* Free a group that has no open call, and wait for no rank. This thread's last failure stays. */
void vbi_group_discard(vb_group *group);

/* The same for the part, if any, of a vb_group_split() that will never end. */
void vbi_group_discard_new_part(vb_group *group);
