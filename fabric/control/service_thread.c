#include "control/service_thread.h"

#include "base/thread.h"
#include "base/wait.h"
#include "control/context.h"
#include "control/qp.h"
#include "engine/qp_state.h"
#include "engine/schedule.h"
#include "memory/access_wait.h"
#include "memory/backing.h"
#include "memory/errand.h"
#include "memory/views.h"
#include "memory/watch.h"
#include "memory/windows.h"
#include "model/files.h"
#include "queues/events.h"
#include "shared/heap.h"
#include "shared/retire.h"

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
        if (atomic_exchange(&cq->shared->event_owed, false))
            cq_retry_event(cq);
    }
}

/*
 * Claims are made and used within one visit. So once the visits of some moment are over and the
 * rings have been read, a receive that was claimed by then and has not completed never will.
 */
static void recover_orphans(void)
{
    _Atomic uint32_t *has_orphans = &member_of(model_self)->has_orphans;
    visitors_bury_the_dead();
    if (!atomic_exchange(has_orphans, false))
        return;
    rqs_note_claims();
    if (!visitors_await_all() || !cqs_settle()) {
        *has_orphans = true;
        return;
    }
    rqs_repost_orphans();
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
    {CALL_FAULTS, contexts_review_faults}, {CALL_CQS, review_cqs},
    {CALL_NOTICES, read_notices},          {CALL_LAND, land_payloads},
    {CALL_SRQ_LIMIT, srqs_review_limits},  {CALL_ORPHANS, recover_orphans},
};

static void *serve(void *member)
{
    _Atomic uint32_t *calls = &((struct member *)member)->calls;
    prctl(PR_SET_TIMERSLACK, US);
    for (;;) {
        futex_wait(calls, 0, timers_sleep_ns());
        uint32_t called = atomic_exchange(calls, 0);
        if (called & CALL_ERRAND)
            errands_run();
        control_lock();
        for (size_t i = 0; i < COUNT_OF(answers); i++)
            if (called & answers[i].call)
                answers[i].answer();
        timers_fire();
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
    is_started = false;
    service_forget();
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
    if (is_started)
        return 0;
    int error = model_join();
    if (!error)
        error = shared_attach();
    if (!error)
        error = model_reserve(member_of(model_self), sizeof(struct member));
    if (!error)
        error = thread_start(serve, member_of(model_self), "verbena-device");
    if (error)
        return error;
    is_started = true;
    model_watch(on_fault);
    admit_peers();
    return 0;
}
