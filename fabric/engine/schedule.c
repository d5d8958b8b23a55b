#include "engine/schedule.h"

#include "engine/requester.h"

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

static struct node *first_active(void)
{
    lock_take(&active.lock);
    struct node *first = active.qps;
    lock_release(&active.lock);
    return first;
}

static void resume_all(void)
{
    for (struct node *node = first_active(), *next; node; node = next) {
        struct qp *qp = CONTAINER_OF(node, struct qp, sq.active);
        next = node->next;
        qp_lock(qp);
        send_resume(qp);
        if (!qp->sq.oldest)
            schedule_remove(qp);
        qp_unlock(qp);
    }
}

/* If another thread has the lock, a later poll or a timer does the work. */
static void try_to_resume_all(void)
{
    if (!first_active() || !control_try_lock())
        return;
    resume_all();
    control_unlock();
}

int schedule_poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
    try_to_resume_all();
    int taken = cq_poll(cq, count, wc);
    schedule->polled(taken);
    return taken;
}

int schedule_arm_cq(struct ibv_cq *cq, int solicited_only)
{
    int error = cq_arm(cq, solicited_only);
    if (first_active()) {
        control_lock();
        resume_all();
        control_unlock();
    }
    return error;
}

void schedule_forget(void)
{
    active = (struct active){0};
    if (schedule && schedule->forget)
        schedule->forget();
}
