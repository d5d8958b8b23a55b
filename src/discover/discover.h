/* What the upper layers need from discovery, besides the public snapshot. All is thread-safe. */
#ifndef VBI_DISCOVER_DISCOVER_H
#define VBI_DISCOVER_DISCOVER_H

#include "discover/path.h"
#include "discover/selector.h"
#include "discover/target.h"

#endif
