#include "base/copy.h"

enum {
    PAGE_BYTES = 4096,
    ALIASING_BYTES = 32,
    STEP_BYTES = 64
};

/*
 * glibc's memcpy() of a few KiB is a `rep movsb`, which AMD's Zen 3 and 4 run some 25 times slower
 * if the target lies just past the source within a page (glibc bug 30994). A page-aligned message
 * on its way to behind a frame's head is that case.
 */
static bool is_slow_for_memcpy(uintptr_t distance)
{
#ifdef __x86_64__
    return distance % PAGE_BYTES - 1 < ALIASING_BYTES - 1 && __builtin_cpu_is("amd");
#else
    (void)distance;
    return false;
#endif
}

void vbi_copy_long(void *to, const void *from, size_t len)
{
    /* Backwards, so that no load waits for a store that seems to be to the same place. */
    if (is_slow_for_memcpy((uintptr_t)to - (uintptr_t)from))
        while (len > STEP_BYTES) {
            len -= STEP_BYTES;
            memcpy((uint8_t *)to + len, (const uint8_t *)from + len, STEP_BYTES);
        }
    memcpy(to, from, len);
}
