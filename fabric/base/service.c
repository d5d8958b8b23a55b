#include "base/service.h"

#include "base/heap.h"
#include "base/retire.h"
#include "engine/schedule.h"
#include "memory/backing.h"
#include "memory/bindings.h"
#include "memory/errand.h"
#include "memory/views.h"
#include "memory/visit.h"
#include "memory/watch.h"
#include "model/files.h"
#include "model/thread.h"
#include "queues/channel.h"
#include "queues/events.h"
#include "queues/qp.h"

#include <errno.h>
#include <sys/prctl.h>

enum {
    LATER_MS = 20
};

static struct service {
    model_id serving;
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
    model_wake(&member->calls);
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
    uint64_t due_ns = model_now_ns() + delay_ns;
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

static void fire_timers(void)
{
    uint64_t now = model_now_ns();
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

static uint64_t time_to_sleep_ns(void)
{
    uint64_t wake_ns = MODEL_NO_DEADLINE;
    lock_take(&service.lock);
    LIST_EACH (struct timer, timer, service.timers, node)
        wake_ns = smaller(wake_ns, timer->due_ns);
    service.wake_ns = wake_ns;
    lock_release(&service.lock);
    return wake_ns == MODEL_NO_DEADLINE ? MODEL_NO_DEADLINE
                                        : wake_ns - smaller(wake_ns, model_now_ns());
}

static void read_notices(void)
{
    struct member *self = member_of(model_self);
    for (unsigned word = 0; word < COUNT_OF(self->notices); word++)
        for (uint64_t bits = atomic_exchange(&self->notices[word], 0); bits; bits &= bits - 1)
            qps_review(word * 64 + __builtin_ctzll(bits));
}

static void land_payloads(void)
{
    cqs_settle(); /* If it fails, the sender calls again. */
}

static const struct {
    enum call call;
    void (*answer)(void);
} answers[] = {
    {CALL_FAULTS, events_review_faults}, {CALL_CQS, cqs_review},
    {CALL_NOTICES, read_notices},        {CALL_LAND, land_payloads},
    {CALL_SRQ_LIMIT, rqs_review_limits}, {CALL_ORPHANS, rqs_recover_orphans},
};

static void *serve(void *member)
{
    _Atomic uint32_t *calls = &((struct member *)member)->calls;
    prctl(PR_SET_TIMERSLACK, US);
    for (;;) {
        model_sleep(calls, 0, time_to_sleep_ns());
        uint32_t called = atomic_exchange(calls, 0);
        if (called & CALL_ERRAND)
            errands_run();
        control_lock();
        for (size_t i = 0; i < COUNT_OF(answers); i++)
            if (called & answers[i].call)
                answers[i].answer();
        fire_timers();
        control_unlock();
    }
    return NULL;
}

/* `verbena run` also announces the end of each process that it started. */
static void on_fault(void)
{
    if (shared)
        service_call(model_self, CALL_FAULTS | CALL_ORPHANS);
}

/* The parent's queues, threads and locks are not the child's; it starts afresh if it needs to. */
static void forget_parent(void)
{
    if (!shared)
        return;
    service = (struct service){0};
    visits_forget();
    retired_forget();
    heap_forget();
    backing_forget();
    keys_forget();
    bindings_forget();
    watches_forget();
    views_forget();
    errands_forget();
    channels_forget();
    events_forget();
    qps_forget();
    schedule_forget();
    rqs_forget();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_parent);
}

/* Under Yama, only a declared tracer and its descendants may use process_vm_writev() on us. */
static void admit_peers(void)
{
    pid_t ancestor = model_common_ancestor();
    prctl(PR_SET_PTRACER, ancestor ? (unsigned long)ancestor : PR_SET_PTRACER_ANY);
}

int service_start(void)
{
    if (service.serving)
        return 0;
    int error = model_join();
    if (!error)
        error = shared_attach();
    if (!error)
        error = model_reserve(member_of(model_self), sizeof(struct member));
    if (!error)
        error = model_start_thread(serve, member_of(model_self), "verbena-device");
    if (error)
        return error;
    service.serving = model_self;
    model_watch(on_fault);
    admit_peers();
    return 0;
}
