/*
 * The thread that does, in each process, what a card does unasked: it runs retry timers, flushes
 * queue pairs that a peer has broken, and raises asynchronous events. It sleeps unless called.
 */
#ifndef FABRIC_BASE_SERVICE_H
#define FABRIC_BASE_SERVICE_H

#include "base/shared.h"

enum call {
    CALL_TIMERS = 1 << 0,
    CALL_NOTICES = 1 << 1,
    CALL_FAULTS = 1 << 2,
    CALL_ERRAND = 1 << 3,
    CALL_CQS = 1 << 4,  /* one has overrun, or an event could not be sent */
    CALL_LAND = 1 << 5, /* copy payloads out of the rings */
    CALL_SRQ_LIMIT = 1 << 6,
    CALL_ORPHANS = 1 << 7
};

struct timer {
    struct node node;
    uint64_t due_ns;
    void (*fire)(struct timer *timer); /* with the control lock held */
};

/* Join the fabric and start the thread, once. Returns 0 or an errno. Needs the control lock. */
int service_start(void);

void service_call(model_id process, enum call call);

/* Call this process again in a while. Needs the control lock. */
void service_call_later(enum call call);

/* Have a process look at one of its queue pairs. */
void service_notify(model_id process, uint32_t number);

void timer_set(struct timer *timer, uint64_t delay_ns);

/* Without the control lock, the timer may still fire once. */
void timer_cancel(struct timer *timer);

#endif
