/*
 * Blocking: spin while that pays, then sleep. Use as `while (!done && !(rc = vbi_wait(...)))`.
 * Other threads may have made any call by the time that it returns.
 */
#pragma once

#include "protocol/progress.h"
#include "protocol/waiters.h"

enum {
    VBI_POLLS_PER_LOOK = 32 /* at the clock */
};

int vbi_wait_slowly(struct vbi_worker *worker, struct vbi_wait *wait);

/* Have @wait go on where @spun, which kept the lock, left off. */
void vbi_wait_resume(struct vbi_worker *worker, struct vbi_wait *wait, const struct vbi_wait *spun);

/* The rest of a round whose poll the caller has made. */
static inline int vbi_wait_after_poll(struct vbi_worker *worker, struct vbi_wait *wait, bool found)
{
    if (found)
        wait->was_active = true;
    worker->spin.waits += !wait->polls;
    return VBI_LIKELY(++wait->polls % VBI_POLLS_PER_LOOK && !worker->spin.crowding &&
                      vbi_lock_is_held_by_favour())
               ? 0
               : vbi_wait_slowly(worker, wait);
}

/* One round. It may give VB_EINTR, or VB_ETIMEDOUT, which has text only if `has_deadlocked`. */
static inline int vbi_wait(struct vbi_worker *worker, struct vbi_wait *wait)
{
    return vbi_wait_after_poll(worker, wait, vbi_progress(worker));
}
