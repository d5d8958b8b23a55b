/* Asking the service thread of any process for work, and the timers that this one runs. */
#ifndef FABRIC_SHARED_SERVICE_H
#define FABRIC_SHARED_SERVICE_H

#include "base/list.h"
#include "model/state.h"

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

void service_call(model_id process, enum call call);

/* Call this process again in a while. Needs the control lock. */
void service_call_later(enum call call);

/* Have a process look at one of its queue pairs. */
void service_notify(model_id process, uint32_t number);

void timer_set(struct timer *timer, uint64_t delay_ns);

/* Without the control lock, the timer may still fire once. */
void timer_cancel(struct timer *timer);

/* For the service thread: fire the timers that are due, and find the time until the next. */
void timers_fire(void);
uint64_t timers_sleep_ns(void);

/* In the child of a fork. */
void service_forget(void);

#endif
