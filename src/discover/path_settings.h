/* Reading the settings that every path obeys. */
#pragma once

#include "base/path_tuning.h"

#include <verbena/context.h>

/* From @options, or else their variables, or else the defaults for a timeout of @timeout_ms. */
int vbi_path_settings_read(const vb_options *options, uint32_t timeout_ms,
                           struct vbi_path_settings *settings);
