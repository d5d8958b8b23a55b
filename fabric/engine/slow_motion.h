/* The schedule of --slow-motion. */
#ifndef FABRIC_ENGINE_SLOW_MOTION_H
#define FABRIC_ENGINE_SLOW_MOTION_H

#include "engine/schedule.h"

extern const struct schedule slow_motion_schedule;

#endif
