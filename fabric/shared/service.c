#include "shared/service.h"

#include "base/wait.h"
#include "shared/shared.h"

enum {
    LATER_MS = 20
};

static struct service {
    struct lock lock;
    struct node *timers;
    uint64_t wake_ns; /* when the thread will next look at them */
    struct timer later;
    unsigned later_calls;
} service;

void service_call(model_id process, enum call call)
{
    struct member *member = member_of(process);
    if (!process)
        return;
    member->calls |= call;
    futex_wake(&member->calls);
}

void service_notify(model_id process, uint32_t number)
{
    unsigned bucket = number % NOTICE_BUCKETS;
    if (process)
        member_of(process)->notices[bucket / 64] |= 1ULL << bucket % 64;
    service_call(process, CALL_NOTICES);
}

void timer_set(struct timer *timer, uint64_t delay_ns)
{
    uint64_t due_ns = monotonic_ns() + delay_ns;
    lock_take(&service.lock);
    timer->due_ns = due_ns;
    list_remove(&timer->node);
    list_add(&service.timers, &timer->node);
    bool is_first = due_ns < service.wake_ns;
    if (is_first)
        service.wake_ns = due_ns;
    lock_release(&service.lock);
    if (is_first)
        service_call(model_self, CALL_TIMERS);
}

void timer_cancel(struct timer *timer)
{
    lock_take(&service.lock);
    list_remove(&timer->node);
    lock_release(&service.lock);
}

static void make_later_calls(struct timer *timer)
{
    (void)timer;
    service_call(model_self, service.later_calls);
    service.later_calls = 0;
}

void service_call_later(enum call call)
{
    service.later.fire = make_later_calls;
    if (!service.later_calls)
        timer_set(&service.later, LATER_MS * MS);
    service.later_calls |= call;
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
        wake_ns = smaller(wake_ns, timer->due_ns);
    service.wake_ns = wake_ns;
    lock_release(&service.lock);
    return wake_ns == NO_DEADLINE ? NO_DEADLINE : wake_ns - smaller(wake_ns, monotonic_ns());
}

void service_forget(void)
{
    service = (struct service){0};
}
