/* Copying a program's payload, which is on the path of every message. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum {
    VBI_COPY_LONG_BYTES = 2048
};

/* @distance is the target's address less the source's. */
bool vbi_is_slow_for_memcpy(uintptr_t distance);
void vbi_copy_long(void *to, const void *from, size_t len);

/*
 * For a put, whose target may change a word as soon as it sees it. memcpy() stores some bytes of a
 * short copy twice, which would undo that change.
 */
void vbi_copy_once(void *to, const void *from, size_t len);

static inline bool vbi_is_short(size_t len)
{
    return len - 8 <= 8;
}

/* memcpy(), without the call for the lengths that matter most to latency. NULL is fine for none. */
static inline void vbi_copy(void *to, const void *from, size_t len)
{
    if (vbi_is_short(len)) {
        memcpy(to, from, 8);
        memcpy((uint8_t *)to + len - 8, (const uint8_t *)from + len - 8, 8);
    } else if (len >= VBI_COPY_LONG_BYTES) {
        vbi_copy_long(to, from, len);
    } else if (len) {
        memcpy(to, from, len);
    }
}
