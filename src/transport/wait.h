/* Blocking: spin while that pays, then sleep. Use as `while (!done && !(rc = vbi_wait(...)))`. */
#ifndef VBI_WAIT_H
#define VBI_WAIT_H

#include "transport/engine.h"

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

int vbi_wait_slowly(struct vbi_engine *engine, struct vbi_wait *wait);

/* The rest of a round whose poll the caller has made. */
static inline int vbi_wait_after_poll(struct vbi_engine *engine, struct vbi_wait *wait, bool found)
{
    if (found)
        wait->was_active = true;
    engine->spin.waits += !wait->polls;
    return VBI_LIKELY(++wait->polls % VBI_POLLS_PER_LOOK && !engine->spin.crowding)
               ? 0
               : vbi_wait_slowly(engine, wait);
}

/* One round. VB_ETIMEDOUT has no text, unless `has_deadlocked`. */
static inline int vbi_wait(struct vbi_engine *engine, struct vbi_wait *wait)
{
    return vbi_wait_after_poll(engine, wait, vbi_progress(engine));
}

/* Make the engine's descriptor signal the next completion. Poll once more before sleeping. */
void vbi_engine_arm(struct vbi_engine *engine);

/* Wait on that descriptor, and clear it. True if a card had an event, and so may have more. */
bool vbi_engine_sleep(struct vbi_engine *engine, int timeout_ms);

#endif
