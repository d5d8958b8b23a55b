#include "model/environment.h"

#include "model/topology.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char directory[PATH_MAX / 2]; /* leaves room for file names */
static char host_name[MODEL_NAME_SIZE];
static char report[PATH_MAX], capture_socket[PATH_MAX];
static uint32_t slow_motion;

static void read_environment(void)
{
    const char *fabric = secure_getenv(MODEL_ENV_FABRIC), *host = secure_getenv(MODEL_ENV_HOST);
    const char *path = secure_getenv(MODEL_ENV_STRICT), *capture = secure_getenv(MODEL_ENV_CAPTURE);
    const char *factor = secure_getenv(MODEL_ENV_SLOW_MOTION);
    unsigned long number = factor ? strtoul(factor, NULL, 10) : 0;
    snprintf(directory, sizeof directory, "%s", fabric ? fabric : "");
    snprintf(host_name, sizeof host_name, "%s", fabric && host ? host : "");
    snprintf(report, sizeof report, "%s", path ? path : "");
    snprintf(capture_socket, sizeof capture_socket, "%s", capture ? capture : "");
    slow_motion = number <= MODEL_MAX_SLOW_MOTION ? number : 0;
}

/* Runs at load, since a program may clear its environment, and on demand if called before that. */
__attribute__((constructor)) static void remember_environment(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_environment);
}

int model_set_directory(const char *path)
{
    remember_environment();
    if (strlen(path) >= sizeof directory)
        return ENAMETOOLONG;
    if (strcmp(path, directory) != 0)
        host_name[0] = '\0';
    snprintf(directory, sizeof directory, "%s", path);
    return 0;
}

const char *model_directory(void)
{
    return directory;
}

const char *model_virtual_host_name(void)
{
    remember_environment();
    return host_name[0] ? host_name : NULL;
}

const char *model_strict_report(void)
{
    remember_environment();
    return report[0] ? report : NULL;
}

const char *model_capture_socket(void)
{
    remember_environment();
    return capture_socket[0] ? capture_socket : NULL;
}

uint32_t model_slow_motion(void)
{
    remember_environment();
    return slow_motion;
}
