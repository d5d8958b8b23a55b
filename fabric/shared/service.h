/* Asking any process's service thread for work, and setting timers on this process's own. */
#ifndef FABRIC_SHARED_SERVICE_H
#define FABRIC_SHARED_SERVICE_H

#include "base/list.h"
#include "model/state.h"

enum service_task {
    TASK_TIMERS = 1 << 0,
    TASK_QPS = 1 << 1,
    TASK_FAULTS = 1 << 2,
    TASK_PROXY = 1 << 3,
    TASK_CQS = 1 << 4,         /* one has overrun, or an event could not be sent */
    TASK_DRAIN_RINGS = 1 << 5, /* copy payloads out of the rings */
    TASK_SRQ_LIMIT = 1 << 6,
    TASK_ORPHANS = 1 << 7
};

struct timer {
    struct node node;
    uint64_t due_ns;
    void (*fire)(struct timer *timer); /* with the control lock held */
};

void service_request(model_id process, enum service_task task);

/* Ask this process's own thread for @task after a short delay. Needs the control lock. */
void service_request_later(enum service_task task);

/* Tell a process that the record of one of its queue pairs has changed. */
void service_notify_qp(model_id process, uint32_t number);

void timer_set(struct timer *timer, uint64_t delay_ns);
void timer_set_at(struct timer *timer, uint64_t due_ns);

/* Without the control lock, the timer may still fire once. */
void timer_cancel(struct timer *timer);

/* For the service thread: fire the timers that are due, and find the time until the next. */
void timers_fire(void);
uint64_t timers_sleep_ns(void);

void service_after_fork(void);

#endif
