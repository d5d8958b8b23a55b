#include "engine/schedule.h"

const struct schedule *schedule;

/*
 * The queue pairs that may have requests waiting. Posting adds at the front. Only a holder of the
 * control lock removes, so that thread may walk the list without this lock.
 */
static struct active {
    struct lock lock;
    struct node *qps;
} active;

bool schedule_add(struct request *request, struct wqe *wqe)
{
    struct node *node = &request->qp->sq.active;
    wqe->plan = schedule->plan(request, wqe);
    lock_take(&active.lock);
    if (!node->link)
        list_add(&active.qps, node);
    lock_release(&active.lock);
    return wqe->plan;
}

void schedule_remove(struct qp *qp)
{
    lock_take(&active.lock);
    list_remove(&qp->sq.active);
    lock_release(&active.lock);
}

struct node *schedule_first_active(void)
{
    lock_take(&active.lock);
    struct node *first = active.qps;
    lock_release(&active.lock);
    return first;
}

void schedule_after_fork(void)
{
    active = (struct active){0};
    if (schedule && schedule->after_fork)
        schedule->after_fork();
}
