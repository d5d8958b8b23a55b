/*
 * Choosing between two ways to copy, by timing both now and then.
 *
 * Which is faster depends on whether the two ends share a cache. The scheduler changes that, and a
 * virtual machine is not told.
 */
#pragma once

#include "base/util.h"

/* All zeros takes the usual way, and begins with a trial. */
struct vbi_shm_trial {
    bool prefers_other;
    bool is_in_doubt;         /* One trial has gone against that, and a second would change it. */
    uint8_t timed;            /* copies of this trial */
    uint16_t gap, until_next; /* copies between two trials */
    uint32_t least_cost[2];
};

/* Whether to time the next copy, and report it with vbi_shm_trial_count(). */
static inline bool vbi_shm_trial_is_on(struct vbi_shm_trial *trial)
{
    if (!trial->until_next)
        return true;
    trial->until_next--;
    return false;
}

bool vbi_shm_trial_takes_other(const struct vbi_shm_trial *trial);

/* The other way wins if it takes less than @percent of the usual way's time. */
void vbi_shm_trial_count(struct vbi_shm_trial *trial, int64_t ns, uint64_t len, unsigned percent);
