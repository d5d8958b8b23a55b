#include "model/explain.h"

#include "model/environment.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char standard_error[] = "-";
static char destination[PATH_MAX];

static void read_environment(void)
{
    const char *value = secure_getenv(MODEL_ENV_EXPLAIN);
    snprintf(destination, sizeof destination, "%s", value ? value : "");
}

bool model_explaining(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_environment);
    return destination[0];
}

/* Open the file for each line, because the program may close or reuse a descriptor that we keep. */
static void emit(const char *path, const char *line, size_t length)
{
    int fd = -1;
    if (strcmp(path, standard_error) != 0)
        fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    while (write(fd < 0 ? STDERR_FILENO : fd, line, length) < 0 && errno == EINTR)
        continue;
    if (fd >= 0)
        close(fd);
}

__attribute__((format(printf, 3, 0))) static void say(const char *path, int error,
                                                      const char *format, va_list args)
{
    int saved = errno, cancel_state;
    char text[896], suffix[32] = "", line[1152];
    const char *host = model_virtual_host_name();
    const char *error_name = error ? strerrorname_np(error) : NULL;

    vsnprintf(text, sizeof text, format, args);
    if (error_name)
        snprintf(suffix, sizeof suffix, " (%s)", error_name);
    int length = snprintf(line, sizeof line, "verbena: [%s%s%.40s %d] %s%s\n", host ? host : "",
                          host ? " " : "", program_invocation_short_name, getpid(), text, suffix);
    /* The caller may hold a lock. */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    emit(path, line, length);
    pthread_setcancelstate(cancel_state, NULL);
    errno = saved;
}

void model_explain(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    if (model_explaining())
        say(destination, 0, format, args);
    va_end(args);
}

int model_refuse(int error, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    if (model_explaining())
        say(destination, error, format, args);
    va_end(args);
    errno = error;
    return error;
}

void model_complain(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    say(standard_error, 0, format, args);
    va_end(args);
}
