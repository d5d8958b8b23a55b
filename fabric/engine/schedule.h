/*
 * A schedule says when each request executes and completes. Without one, both happen as it is
 * posted. Any poll in the process advances the waiting requests, and so does the service thread.
 */
#ifndef FABRIC_ENGINE_SCHEDULE_H
#define FABRIC_ENGINE_SCHEDULE_H

#include "engine/wqe.h"

/* All but polled() and after_fork() are called with the queue pair's lock held. */
struct schedule {
    /* Returns the value for wqe->plan, or NULL if out of memory. @wqe is not yet in its queue. */
    void *(*plan)(struct request *request, struct wqe *wqe);

    /* These return when the step is due. The request waits while that is after @now_ns. */
    uint64_t (*execution_due)(struct request *request, struct wqe *wqe, uint64_t now_ns);
    uint64_t (*completion_due)(struct request *request, struct wqe *wqe, uint64_t now_ns);

    void (*executed)(struct request *request, struct wqe *wqe);

    /* The ACK has arrived. Returns false, with the status set, if the request fails even so. */
    bool (*completes)(struct request *request, struct wqe *wqe);

    void (*release)(struct wqe *wqe);

    /* After each poll of a completion queue, which gave @count completions. */
    void (*polled)(int count);

    /* May be NULL. */
    void (*after_fork)(void);
};

/* NULL by default. It is set before the first device is opened, and never changes. */
extern const struct schedule *schedule;

/* Give @wqe its plan, and put its queue pair on the active list. Returns false if out of memory. */
bool schedule_add(struct request *request, struct wqe *wqe);

/* Take a queue pair off the active list. Needs the control lock. */
void schedule_remove(struct qp *qp);

/* The queue pairs that may have WQEs, linked by sq.active. Walking them needs the control lock. */
struct node *schedule_first_active(void);

void schedule_after_fork(void);

#endif
