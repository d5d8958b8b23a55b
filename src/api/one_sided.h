/* What the calls for one-sided operations share with those for lists. */
#pragma once

#include "api/submit.h"

/* Check that @key grants @right to the operation's bytes at @offset, and aim it at them. */
int vbi_call_remote(struct vbi_call *call, const void *key, uint32_t right, uint64_t offset);
