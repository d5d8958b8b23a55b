/* The settings that `verbena run` passes in the environment. None of this needs model_attach(). */
#ifndef FABRIC_MODEL_ENVIRONMENT_H
#define FABRIC_MODEL_ENVIRONMENT_H

#include <stdbool.h>
#include <stdint.h>

#define MODEL_ENV_FABRIC "VERBENA_FABRIC"   /* the fabric's directory */
#define MODEL_ENV_HOST "VERBENA_HOST"       /* the virtual host's name; unset on the default host */
#define MODEL_ENV_EXPLAIN "VERBENA_EXPLAIN" /* an absolute path, or "-" for standard error */
#define MODEL_ENV_STRICT "VERBENA_STRICT"   /* the path of the run's report (mistakes.h) */
#define MODEL_ENV_CAPTURE "VERBENA_CAPTURE" /* the path of a socket (packet/capture.h) */
#define MODEL_ENV_SLOW_MOTION "VERBENA_SLOW_MOTION" /* N */

enum {
    MODEL_MAX_SLOW_MOTION = 1000000
};

/* The fabric's directory; empty outside `verbena run`. */
const char *model_directory(void);

/* Use the fabric in @path instead, for the command. Returns 0 or ENAMETOOLONG. */
int model_set_directory(const char *path);

/* The name of the virtual host that this process runs on, or NULL. */
const char *model_virtual_host_name(void);

/* Under --strict, the path of the run's report; otherwise NULL. */
const char *model_strict_report(void);

static inline bool model_is_strict(void)
{
    return model_strict_report();
}

/* Under --capture, the path of the run's socket; otherwise NULL. */
const char *model_capture_socket(void);

/* The N of --slow-motion, or 0. */
uint32_t model_slow_motion(void);

#endif
