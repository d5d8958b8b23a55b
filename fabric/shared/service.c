#include "shared/service.h"

#include "shared/shared.h"

enum {
    LATER_MS = 20
};

static struct service {
    struct lock lock;
    struct node *timers;
    uint64_t wake_ns; /* when the thread will next look at them */
    struct timer later;
    unsigned later_tasks;
} service;

void service_request(model_id process, enum service_task task)
{
    struct member *member = member_of(process);
    if (!process)
        return;
    member->tasks |= task;
    futex_wake(&member->tasks);
}

void service_notify_qp(model_id process, uint32_t number)
{
    unsigned bucket = number % QP_BUCKETS;
    if (process)
        member_of(process)->changed_qps[bucket / 64] |= 1ULL << bucket % 64;
    service_request(process, TASK_QPS);
}

void timer_set(struct timer *timer, uint64_t delay_ns)
{
    timer_set_at(timer, monotonic_ns() + delay_ns);
}

void timer_set_at(struct timer *timer, uint64_t due_ns)
{
    lock_take(&service.lock);
    timer->due_ns = due_ns;
    list_remove(&timer->node);
    list_add(&service.timers, &timer->node);
    bool is_first = due_ns < service.wake_ns;
    if (is_first)
        service.wake_ns = due_ns;
    lock_release(&service.lock);
    if (is_first)
        service_request(model_self, TASK_TIMERS);
}

void timer_cancel(struct timer *timer)
{
    lock_take(&service.lock);
    list_remove(&timer->node);
    lock_release(&service.lock);
}

static void request_later_tasks(struct timer *timer)
{
    (void)timer;
    service_request(model_self, service.later_tasks);
    service.later_tasks = 0;
}

void service_request_later(enum service_task task)
{
    service.later.fire = request_later_tasks;
    if (!service.later_tasks)
        timer_set(&service.later, LATER_MS * MS);
    service.later_tasks |= task;
}

void timers_fire(void)
{
    uint64_t now = monotonic_ns();
    struct node *due = NULL;
    lock_take(&service.lock);
    service.wake_ns = 0;
    for (struct node *node = service.timers, *next; node; node = next) {
        next = node->next;
        if (CONTAINER_OF(node, struct timer, node)->due_ns <= now) {
            list_remove(node);
            list_add(&due, node);
        }
    }
    while (due) {
        struct timer *timer = CONTAINER_OF(due, struct timer, node);
        list_remove(due);
        lock_release(&service.lock);
        timer->fire(timer);
        lock_take(&service.lock);
    }
    lock_release(&service.lock);
}

uint64_t timers_sleep_ns(void)
{
    uint64_t wake_ns = NO_DEADLINE;
    lock_take(&service.lock);
    LIST_EACH (struct timer, timer, service.timers, node)
        wake_ns = min_u64(wake_ns, timer->due_ns);
    service.wake_ns = wake_ns;
    lock_release(&service.lock);
    return wake_ns == NO_DEADLINE ? NO_DEADLINE : wake_ns - min_u64(wake_ns, monotonic_ns());
}

void service_after_fork(void)
{
    service = (struct service){0};
}
