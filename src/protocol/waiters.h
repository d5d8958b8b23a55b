/*
 * The threads of one data path: who holds it, who polls for those that wait, and who is woken.
 *
 * A blocked call gives up the lock only in the functions below, and is listed meanwhile. One such
 * call is the poller: it spins, or sleeps on the worker's descriptor. The others sleep until what
 * they wait for may have happened, or until one of them has to become the poller. Each thread sees
 * to both as it gives up the lock.
 *
 * A favoured thread leaves with no such service. So beside blocked calls a thread is favoured only
 * while one of them is awake and on its way to the lock. That one ends the favour, and serves the
 * others. Where threads share a core, each thus has the favour for most of its time slice.
 */
#pragma once

#include "base/interrupt.h"
#include "protocol/deadlock.h"
#include "protocol/op.h"
#include "protocol/worker.h"

/* One blocked call. Its caller sets the fields before `has_deadlocked`, and may leave any 0. */
struct vbi_wait {
    const char *name; /* of the public call */
    int64_t timeout_ns;
    int64_t wake_at;              /* when to return in any case, if it sleeps */
    struct vbi_blocked_call call; /* if it waits for one peer */

    /*
     * Another thread wakes it once @op is done, or once `is_due` says so. With neither, it does
     * so after each of its own calls.
     */
    const struct vbi_op *op;
    bool (*is_due)(const struct vbi_wait *wait);
    void *subject;
    bool is_exclusive; /* one such call is woken at a time, since it may take all that there is */

    bool takes_in;   /* peers may be blocked on us in their turn */
    bool keeps_lock; /* so vbi_wait() gives VB_EAGAIN when it would have to give that up */
    bool ignores_interrupts;
    bool ignores_past_interrupts; /* so only a further vb_interrupt() ends it */
    bool may_be_stopped;          /* by the worker's stop check, though it ignores interrupts */
    int64_t ask_at; /* when that check is due, if an earlier wait of the call has set that */

    bool has_deadlocked;
    bool had_signal; /* that ended its last sleep */
    bool is_stopped; /* by the stop check */
    bool was_active, has_given_up, is_woken;
    uint32_t polls, yields;
    unsigned interrupt; /* the worker's, when it started */
    int64_t started, idle_since;
    struct vbi_thread *thread;
    struct vbi_node node;
};

/* The two ways into the data path, and the way out. The second needs vbi_thread_know(). */
static inline bool vbi_worker_enter_favoured(struct vbi_worker *worker)
{
    return vbi_lock_enter_favoured(&worker->lock);
}

void vbi_worker_acquire(struct vbi_worker *worker);
void vbi_worker_release(struct vbi_worker *worker);

static inline void vbi_worker_enter(struct vbi_worker *worker)
{
    if (!vbi_worker_enter_favoured(worker))
        vbi_worker_acquire(worker);
}

static inline void vbi_worker_leave(struct vbi_worker *worker)
{
    if (VBI_LIKELY(vbi_lock_is_held_by_favour()))
        vbi_lock_leave_favoured();
    else
        vbi_worker_release(worker);
}

/* Wake those whose wait may be over. */
void vbi_waiters_wake(struct vbi_worker *worker);

/* Each of these gives up the lock and takes it again. */
void vbi_waiter_give_way(struct vbi_worker *worker, struct vbi_wait *wait);
void vbi_waiter_yield(struct vbi_worker *worker, struct vbi_wait *wait);

/* While another call spins: yield up to @yields times, and then sleep. Gives the longest yield. */
int64_t vbi_waiter_follow(struct vbi_worker *worker, struct vbi_wait *wait, unsigned yields,
                          int64_t until);

/* The worker must have been armed and polled. */
void vbi_waiter_sleep(struct vbi_worker *worker, struct vbi_wait *wait, int64_t until);

/* Ask the worker's stop check. That may take long, so to the others it is as if the call had left.
 */
void vbi_waiter_ask(struct vbi_worker *worker, struct vbi_wait *wait);

/* Whether the operation of a blocked call has finished, and its thread has yet to run. */
bool vbi_waiters_have_one_done(const struct vbi_worker *worker);

static inline bool vbi_waiters_have_spinner(const struct vbi_worker *worker)
{
    return worker->waits.poller && !worker->waits.is_poller_asleep;
}

static inline bool vbi_wait_is_interrupted(const struct vbi_worker *worker,
                                           const struct vbi_wait *wait)
{
    return !wait->ignores_interrupts &&
           (vbi_interrupt_is_new(&worker->interrupt, wait->interrupt) ||
            (wait->interrupt & VBI_INTERRUPT_IN_FORCE && !wait->ignores_past_interrupts));
}

static inline bool vbi_wait_may_be_over(const struct vbi_wait *wait)
{
    if (wait->op && wait->op->state == VBI_OP_DONE)
        return true;
    return wait->is_due ? wait->is_due(wait) : !wait->op;
}

/* Drop a wait of this thread's that will never go on: a signal handler has called exit(). */
void vbi_waiters_forget_own(struct vbi_worker *worker);

/* For a context that closes: return once no other thread is in a call. */
void vbi_waiters_dismiss(struct vbi_worker *worker);
