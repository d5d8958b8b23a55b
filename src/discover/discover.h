/* What the upper layers need from discovery, besides the public snapshot. All is thread-safe. */
#pragma once

#include "discover/path.h"
#include "discover/selector.h"
#include "discover/target.h"
