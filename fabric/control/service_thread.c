#include "control/service_thread.h"

#include "control/context.h"
#include "control/qp.h"
#include "engine/qp_state.h"
#include "engine/schedule.h"
#include "engine/wire.h"
#include "memory/access_wait.h"
#include "memory/backing.h"
#include "memory/dmabuf.h"
#include "memory/proxy.h"
#include "memory/views.h"
#include "memory/watch.h"
#include "memory/windows.h"
#include "model/files.h"
#include "queues/events.h"
#include "shared/heap.h"

#include <sys/prctl.h>

static bool is_started;

static void report_overrun(struct cq *cq)
{
    cq->overrun_reported = true;
    event_raise(&cq->object,
                (struct ibv_async_event){.element.cq = &cq->ibv, .event_type = IBV_EVENT_CQ_ERR});
    OBJECTS_EACH (struct qp, qp, KIND_QP)
        if (qp->send_cq == cq || qp->recv_cq == cq)
            qp_break(qp, MARK_FATAL);
}

static void review_cqs(void)
{
    OBJECTS_EACH (struct cq, cq, KIND_CQ) {
        if (cq->shared->overrun && !cq->overrun_reported)
            report_overrun(cq);
        if (atomic_exchange(&cq->shared->event_unsent, false))
            cq_retry_event(cq);
    }
}

/*
 * A sender claims and completes a receive within one remote access. So once the current accesses
 * have ended and the rings are drained, a receive that was claimed before them is an orphan.
 */
static void recover_orphans(void)
{
    _Atomic uint32_t *has_orphans = &member_of(model_self)->has_orphans;
    accessors_reap_dead();
    if (!atomic_exchange(has_orphans, false))
        return;
    rqs_note_claims();
    if (!accessors_await_all() || !cqs_drain_rings()) {
        *has_orphans = true;
        return;
    }
    rqs_repost_orphans();
}

static void review_changed_qps(void)
{
    struct member *self = member_of(model_self);
    for (unsigned word = 0; word < COUNT_OF(self->changed_qps); word++)
        for (uint64_t bits = atomic_exchange(&self->changed_qps[word], 0); bits; bits &= bits - 1)
            qps_review(word * 64 + __builtin_ctzll(bits));
}

static void drain_rings(void)
{
    cqs_drain_rings(); /* If it fails, the sender asks again. */
}

static const struct {
    enum service_task task;
    void (*run)(void);
} handlers[] = {
    {TASK_FAULTS, contexts_review_faults}, {TASK_CQS, review_cqs},
    {TASK_QPS, review_changed_qps},        {TASK_DRAIN_RINGS, drain_rings},
    {TASK_SRQ_LIMIT, srqs_review_limits},  {TASK_ORPHANS, recover_orphans},
};

static void *service_thread(void *member)
{
    _Atomic uint32_t *tasks = &((struct member *)member)->tasks;
    prctl(PR_SET_TIMERSLACK, US);
    for (;;) {
        futex_wait(tasks, 0, timers_sleep_ns());
        uint32_t requested = atomic_exchange(tasks, 0);
        if (requested & TASK_PROXY)
            proxy_serve();
        control_lock();
        for (size_t i = 0; i < COUNT_OF(handlers); i++)
            if (requested & handlers[i].task)
                handlers[i].run();
        timers_fire();
        control_unlock();
    }
    return NULL;
}

/* Also called when a process that `verbena run` started has ended, which may leave orphans. */
static void on_fault(void)
{
    if (shared)
        service_request(model_self, TASK_FAULTS | TASK_ORPHANS);
}

/* Drop the parent's queues, threads and locks. The child starts its own if it needs them. */
static void after_fork(void)
{
    if (!shared)
        return;
    is_started = false;
    service_after_fork();
    accessors_after_fork();
    heap_after_fork();
    backing_after_fork();
    dmabufs_after_fork();
    keys_after_fork();
    windows_after_fork();
    watches_after_fork();
    views_after_fork();
    proxy_after_fork();
    channels_after_fork();
    events_after_fork();
    qps_after_fork();
    schedule_after_fork();
    rqs_after_fork();
    wire_after_fork();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, after_fork);
}

/* Under Yama, only a declared tracer and its descendants may use process_vm_writev() on us. */
static void allow_peer_access(void)
{
    pid_t ancestor = model_common_ancestor();
    prctl(PR_SET_PTRACER, ancestor ? (unsigned long)ancestor : PR_SET_PTRACER_ANY);
}

int service_start(void)
{
    if (is_started)
        return 0;
    int error = model_join();
    if (!error)
        error = shared_attach();
    if (!error)
        error = model_reserve(member_of(model_self), sizeof(struct member));
    if (!error)
        error = thread_start(service_thread, member_of(model_self), "verbena-device");
    if (error)
        return error;
    is_started = true;
    model_watch(on_fault);
    allow_peer_access();
    return 0;
}
