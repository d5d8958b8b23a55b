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
bool vbi_is_slow_for_memcpy(uintptr_t distance)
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
    if (vbi_is_slow_for_memcpy((uintptr_t)to - (uintptr_t)from))
        while (len > STEP_BYTES) {
            len -= STEP_BYTES;
            memcpy((uint8_t *)to + len, (const uint8_t *)from + len, STEP_BYTES);
        }
    memcpy(to, from, len);
}

void vbi_copy_once(void *to, const void *from, size_t len)
{
    if (len > STEP_BYTES) {
        vbi_copy(to, from, len);
        return;
    }
    for (size_t done = 0, step; done < len; done += step) {
        void *place = (uint8_t *)to + done;
        union {
            uint64_t eight;
            uint32_t four;
            uint8_t one;
        } value;
        step = len - done >= 8 && (uintptr_t)place % 8 == 0   ? 8
               : len - done >= 4 && (uintptr_t)place % 4 == 0 ? 4
                                                              : 1;
        memcpy(&value, (const uint8_t *)from + done, step);
        if (step == 8)
            __atomic_store_n((uint64_t *)place, value.eight, __ATOMIC_RELAXED);
        else if (step == 4)
            __atomic_store_n((uint32_t *)place, value.four, __ATOMIC_RELAXED);
        else
            __atomic_store_n((uint8_t *)place, value.one, __ATOMIC_RELAXED);
    }
}
