/*
 * Writing to a peer's memory only while its epoch lasts.
 *
 * A process may be suspended between a check and a store, and resume after the peer has ended its
 * access. So both are one restartable sequence (rseq), which the kernel starts again at the check.
 */
#pragma once

#include "transport/transport.h"

struct vbi_shm_guard {
    const _Atomic uint32_t *epoch;
    uint32_t expected;
};

/* Whether this processor, kernel and C library allow the next two. */
bool vbi_shm_can_guard(void);

/* False if the epoch has changed. Part of a copy may then have been written. */
bool vbi_shm_guarded_copy(struct vbi_shm_guard guard, uint8_t *to, const uint8_t *from, size_t len);
bool vbi_shm_guarded_atomic(struct vbi_shm_guard guard, void *word,
                            const struct vbi_request *request, uint64_t *old);
