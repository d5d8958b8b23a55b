#include "model/mode.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static char report[PATH_MAX];
static uint32_t slow_motion;

static void read_environment(void)
{
    const char *path = secure_getenv(MODEL_ENV_STRICT);
    const char *factor = secure_getenv(MODEL_ENV_SLOW_MOTION);
    unsigned long number = factor ? strtoul(factor, NULL, 10) : 0;
    snprintf(report, sizeof report, "%s", path ? path : "");
    slow_motion = number <= MODEL_MAX_SLOW_MOTION ? number : 0;
}

/* At load, since a program may clear its environment; and on demand, for earlier constructors. */
__attribute__((constructor)) static void remember_environment(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_environment);
}

const char *model_strict_report(void)
{
    remember_environment();
    return report[0] ? report : NULL;
}

uint32_t model_slow_motion(void)
{
    remember_environment();
    return slow_motion;
}
