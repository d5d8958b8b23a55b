/*
 * An ordinary store first fetches its cache line from the peer, who then fetches it back. Between
 * cores that share no cache, non-temporal stores through main memory are twice as fast.
 */
#include "transport/shm/fill.h"

#include "base/copy.h"
#include "transport/shm/layout.h"

#ifdef __x86_64__
#include <emmintrin.h>

enum {
    WINNING_PERCENT = 80,  /* They slow the reader, whose time is not counted. */
    KEEPING_PERCENT = 115, /* A line that they wrote last is quicker to fetch than it will be. */
};

static void copy_past_caches(uint8_t *to, const uint8_t *from, size_t len)
{
    size_t done = -(uintptr_t)to % VBI_SHM_LINE_BYTES;
    memcpy(to, from, done);
    for (; done + VBI_SHM_LINE_BYTES <= len; done += VBI_SHM_LINE_BYTES)
        for (size_t i = 0; i < VBI_SHM_LINE_BYTES; i += sizeof(__m128i))
            _mm_stream_si128((void *)(to + done + i),
                             _mm_loadu_si128((const void *)(from + done + i)));
    memcpy(to + done, from + done, len - done);
    _mm_sfence();
}

void vbi_shm_fill(struct vbi_shm_trial *trial, uint8_t *to, const uint8_t *from, size_t len)
{
    if (len < VBI_COPY_LONG_BYTES) {
        vbi_copy(to, from, len);
        return;
    }
    int64_t start = vbi_shm_trial_is_on(trial) ? vbi_now() : 0;
    if (vbi_shm_trial_takes_other(trial))
        copy_past_caches(to, from, len);
    else
        vbi_copy_long(to, from, len);
    if (start) {
        _mm_mfence();
        vbi_shm_trial_count(trial, vbi_now() - start, len,
                            trial->prefers_other ? KEEPING_PERCENT : WINNING_PERCENT);
    }
}

#else

void vbi_shm_fill(struct vbi_shm_trial *trial, uint8_t *to, const uint8_t *from, size_t len)
{
    (void)trial;
    vbi_copy(to, from, len);
}

#endif
