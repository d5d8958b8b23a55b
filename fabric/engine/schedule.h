/*
 * A schedule says when each request executes and completes. With none, both happen as it is posted.
 * Requests that wait are moved on by any poll in their process, or else by the service thread.
 */
#ifndef FABRIC_ENGINE_SCHEDULE_H
#define FABRIC_ENGINE_SCHEDULE_H

#include "engine/wqe.h"

/* All but polled() and after_fork() are called with the queue pair's lock held. */
struct schedule {
    /* Returns what is to be wqe->plan, or NULL for want of memory. @wqe is not yet in its queue. */
    void *(*plan)(struct request *request, struct wqe *wqe);

    /* These return a time; one that is not after @now_ns lets the request go on. */
    uint64_t (*execution_due)(struct request *request, struct wqe *wqe, uint64_t now_ns);
    uint64_t (*completion_due)(struct request *request, struct wqe *wqe, uint64_t now_ns);

    void (*executed)(struct request *request, struct wqe *wqe);

    /* Its ACK is back. Returns false, with the status set, if it fails after all. */
    bool (*completes)(struct request *request, struct wqe *wqe);

    void (*release)(struct wqe *wqe);

    /* After each poll of a completion queue, which gave @count completions. */
    void (*polled)(int count);

    /* In the child of a fork. May be NULL. */
    void (*after_fork)(void);
};

/* NULL by default. It is set before the first device is opened, and never changes. */
extern const struct schedule *schedule;

/* Give @wqe its plan, and have polls move its queue on. Returns false for want of memory. */
bool schedule_add(struct request *request, struct wqe *wqe);

/* Before a queue pair is freed. Needs the control lock. */
void schedule_remove(struct qp *qp);

/* The list of queue pairs, by sq.active, that may have WQEs. Walking it needs the control lock. */
struct node *schedule_first_active(void);

void schedule_after_fork(void);

#endif
