#include "base/util.h"

#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <sys/resource.h>
#include <time.h>

int64_t vbi_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 * VBI_MS + now.tv_nsec;
}

int vbi_ms_until(int64_t deadline)
{
    if (deadline == VBI_NEVER)
        return -1;
    int64_t left_ms = (deadline - vbi_now() + VBI_MS - 1) / VBI_MS;
    return (int)VBI_CLAMP(left_ms, 0, INT_MAX);
}

uint64_t vbi_random(void)
{
    uint64_t value = (uint64_t)vbi_now();
    getentropy(&value, sizeof value);
    return value ? value : 1;
}

uint64_t vbi_hash(uint64_t seed, const void *bytes, size_t len)
{
    uint64_t hash = seed ^ 0xcbf29ce484222325; /* FNV-1a */
    for (size_t i = 0; i < len; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3;
    return hash ^ hash >> 32;
}

uint64_t vbi_descriptor_limit(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_cur;
}

void vbi_text_add(char *text, size_t capacity, const char *format, ...)
{
    size_t used = strlen(text);
    va_list args;
    va_start(args, format);
    vsnprintf(text + used, capacity - used, format, args);
    va_end(args);
}

bool vbi_await_fd(int fd, short events, int64_t deadline)
{
    int ready;
    do
        ready = poll(&(struct pollfd){fd, events, 0}, 1, vbi_ms_until(deadline));
    while (ready < 0 && errno == EINTR);
    return ready > 0;
}
