#include "base/log.h"

#include "base/settings.h"

#include <stdarg.h>

void vbi_log(const char *format, ...)
{
    const char *wanted = vbi_setting(NULL, "VERBENA_LOG");
    if (!wanted || vbi_switch_parse(wanted) == 0)
        return;
    char text[VBI_ERROR_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    int64_t now_ms = vbi_now() / VBI_MS;
    fprintf(stderr, "verbena[%d] %lld.%03lld %s\n", getpid(), (long long)now_ms / 1000,
            (long long)now_ms % 1000, text);
}
