#include "harness.h"

#include <spawn.h>
#include <stdarg.h>
#include <sys/wait.h>
#include <unistd.h>

static void inject(const char *spec)
{
    pid_t pid;
    int status;
    char *arguments[] = {"verbena", "fault", (char *)spec, NULL};
    CHECK_EQ(posix_spawnp(&pid, arguments[0], NULL, NULL, arguments, environ), 0);
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) != pid || status != 0)
        FAIL("cannot inject '%s'", spec);
}

void fault(const char *format, ...)
{
    char spec[256];
    va_list args;
    va_start(args, format);
    vsnprintf(spec, sizeof spec, format, args);
    va_end(args);
    inject(spec);
    const char *standing = getenv("TEST_STANDING_FAULT");
    if (standing && strcmp(spec, "clear") == 0)
        inject(standing);
}
