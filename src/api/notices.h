/* Where the two threads meet: notices from the private thread, and the data path's news for it. */
#pragma once

#include "protocol/worker.h"

extern const struct vbi_hooks vbi_endpoint_hooks;
