/* The trace that VERBENA_LOG asks for. */
#pragma once

#include "base/error.h"

/* One line on standard error, or nothing. */
VBI_PRINTF(1, 2) void vbi_log(const char *format, ...);
