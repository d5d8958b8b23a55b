/* Blocking: spin while that pays, then sleep. Use as `while (!done && !(rc = vbi_wait(...)))`. */
#pragma once

#include "protocol/deadlock.h"
#include "protocol/progress.h"

enum {
    VBI_POLLS_PER_LOOK = 32 /* at the clock */
};

struct vbi_wait {
    int64_t timeout_ns;           /* 0 for none */
    struct vbi_blocked_call call; /* all zeros unless it waits for one peer */
    bool takes_in;                /* peers may be blocked on us in their turn */
    bool has_deadlocked;

    bool was_active, has_given_up;
    uint32_t polls, yields;
    int64_t started, idle_since;
};

int vbi_wait_slowly(struct vbi_worker *worker, struct vbi_wait *wait);

/* The rest of a round whose poll the caller has made. */
static inline int vbi_wait_after_poll(struct vbi_worker *worker, struct vbi_wait *wait, bool found)
{
    if (found)
        wait->was_active = true;
    worker->spin.waits += !wait->polls;
    return VBI_LIKELY(++wait->polls % VBI_POLLS_PER_LOOK && !worker->spin.crowding)
               ? 0
               : vbi_wait_slowly(worker, wait);
}

/* One round. VB_ETIMEDOUT has no text, unless `has_deadlocked`. */
static inline int vbi_wait(struct vbi_worker *worker, struct vbi_wait *wait)
{
    return vbi_wait_after_poll(worker, wait, vbi_progress(worker));
}
