#include "base/util.h"

#include <limits.h>
#include <sys/auxv.h>
#include <sys/random.h>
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
    uint64_t value;
    if (getrandom(&value, sizeof value, GRND_NONBLOCK) != sizeof value) {
        /* Early in boot, or forbidden by a sandbox: use the bytes that the process started with. */
        value = vbi_hash((uint64_t)vbi_now(), (const void *)getauxval(AT_RANDOM), 16);
    }
    return value ? value : 1;
}

uint64_t vbi_hash(uint64_t seed, const void *bytes, size_t len)
{
    uint64_t hash = seed ^ 0xcbf29ce484222325; /* FNV-1a */
    for (size_t i = 0; i < len; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3;
    return hash ^ hash >> 32;
}
