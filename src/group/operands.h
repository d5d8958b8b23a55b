/* The types of element and the reductions. A number may be a peer's, and so anything. */
#pragma once

#include "base/util.h"

#include <verbena/reduce.h>

/* The size of an element, or 0 if @type is none. */
size_t vbi_type_size(int type);

bool vbi_type_is_float(int type);

/* Such as "VB_INT32" and "VB_SUM". */
const char *vbi_type_name(int type);
const char *vbi_reduction_name(int reduction);
