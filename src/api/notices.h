/* Passes notices from the private thread to the data path, and the data path's requests back. */
#pragma once

#include "protocol/worker.h"

extern const struct vbi_hooks vbi_endpoint_hooks;
