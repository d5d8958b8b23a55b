/* How `verbena run` has asked this process's cards to behave. None of this needs a fabric. */
#ifndef FABRIC_MODEL_MODE_H
#define FABRIC_MODEL_MODE_H

#include <stdbool.h>
#include <stdint.h>

#define MODEL_ENV_STRICT "VERBENA_STRICT"           /* the path of the run's report (mistakes.h) */
#define MODEL_ENV_SLOW_MOTION "VERBENA_SLOW_MOTION" /* N */

enum {
    MODEL_MAX_SLOW_MOTION = 1000000
};

/* Under --strict, the path of the run's report; otherwise NULL. */
const char *model_strict_report(void);

static inline bool model_is_strict(void)
{
    return model_strict_report();
}

/* The N of --slow-motion, or 0. */
uint32_t model_slow_motion(void);

#endif
