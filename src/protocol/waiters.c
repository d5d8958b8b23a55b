#include "protocol/waiters.h"

#include "protocol/progress.h"

#include <sched.h>
#include <sys/eventfd.h>

static void wake(struct vbi_worker *worker, struct vbi_wait *wait)
{
    if (wait->is_woken)
        return;
    wait->is_woken = true;
    if (wait != worker->waits.poller)
        vbi_thread_wake(wait->thread);
    else if (worker->waits.is_poller_asleep)
        eventfd_write(worker->signal_fd, 1);
}

static bool is_watched_by_another(const struct vbi_worker *worker)
{
    return worker->waits.watcher && worker->waits.watcher != vbi_self;
}

/* Calls that cannot say what they wait for would keep waking each other, but for @has_news. */
static void wake_due(struct vbi_worker *worker, bool has_news)
{
    struct vbi_wait *exclusive = NULL;
    VBI_EACH (wait, &worker->waits.asleep, struct vbi_wait, node) {
        bool is_interrupted = vbi_wait_is_interrupted(worker, wait);
        if (wait->is_exclusive && !is_interrupted) /* The newest has the warmest cache. */
            exclusive = exclusive && exclusive->is_woken ? exclusive : wait;
        else if (is_interrupted ||
                 (wait->op || wait->is_due ? vbi_wait_may_be_over(wait) : has_news))
            wake(worker, wait);
    }
    if (exclusive && vbi_wait_may_be_over(exclusive))
        wake(worker, exclusive);
    if (is_watched_by_another(worker) && worker->hooks->has_events(worker)) {
        worker->waits.watcher = NULL;
        eventfd_write(worker->waits.watcher_fd, 1);
    }
}

void vbi_waiters_wake(struct vbi_worker *worker)
{
    wake_due(worker, true);
}

/* Such a call will take the lock, and see to the others when it gives that up. */
static bool is_one_woken(const struct vbi_waits *waits)
{
    VBI_EACH (wait, &waits->asleep, struct vbi_wait, node) {
        if (wait->is_woken)
            return true;
    }
    return false;
}

bool vbi_waiters_have_one_done(const struct vbi_worker *worker)
{
    VBI_EACH (wait, &worker->waits.asleep, struct vbi_wait, node) {
        if (wait->op && wait->op->state == VBI_OP_DONE)
            return true;
    }
    return false;
}

/* What this thread has posted or polled may have changed what a sleeper must be woken by. */
static void arm_again(struct vbi_worker *worker)
{
    struct vbi_waits *waits = &worker->waits;
    if (waits->poller ? !waits->is_poller_asleep || waits->poller->is_woken
                      : !is_watched_by_another(worker))
        return;
    struct vbi_last_error outcome; /* of the call that is returning */
    vbi_error_set_aside(&outcome);
    vbi_worker_arm(worker);
    if (vbi_progress_fully(worker))
        eventfd_write(worker->signal_fd, 1);
    vbi_error_put_back(&outcome);
}

void vbi_worker_acquire(struct vbi_worker *worker)
{
    if (vbi_lock_acquire(&worker->lock))
        wake_due(worker, false); /* The favoured thread left that to us. */
    if (VBI_UNLIKELY(worker->background.rest == VBI_RESTS_ARMED))
        vbi_background_rouse(&worker->background);
}

/* Returns whether they need nothing more of this thread, whatever calls it goes on to make. */
static bool see_to_others(struct vbi_worker *worker)
{
    struct vbi_waits *waits = &worker->waits;
    arm_again(worker);
    wake_due(worker, true);
    struct vbi_wait *newest = VBI_LAST(&waits->asleep, struct vbi_wait, node);
    if (newest && !waits->poller && !is_one_woken(waits))
        wake(worker, newest);
    return !is_watched_by_another(worker) && is_one_woken(waits);
}

void vbi_worker_release(struct vbi_worker *worker)
{
    struct vbi_waits *waits = &worker->waits;
    bool has_company = !vbi_list_empty(&waits->asleep) || is_watched_by_another(worker);
    bool may_favour = !has_company || see_to_others(worker);
    if (worker->background.rest == VBI_RESTS_BEHIND_CALLS && vbi_list_empty(&waits->asleep))
        vbi_background_rouse(&worker->background);
    vbi_lock_release(&worker->lock, may_favour && !waits->away);
}

/* Give up the lock, and be the poller if there is none. Returns whether it is. */
static bool step_out(struct vbi_worker *worker, struct vbi_wait *wait, bool sleeps)
{
    struct vbi_waits *waits = &worker->waits;
    wake_due(worker, false);
    bool polls = !waits->poller;
    if (polls) {
        waits->poller = wait;
        waits->is_poller_asleep = sleeps;
    }
    wait->thread = vbi_self;
    wait->is_woken = !sleeps;
    vbi_append(&waits->asleep, &wait->node);
    if (vbi_lock_is_held_by_favour())
        vbi_lock_leave_favoured();
    else
        vbi_lock_release(&worker->lock, false);
    return polls;
}

static void unlist(struct vbi_worker *worker, struct vbi_wait *wait)
{
    vbi_unlist(&wait->node);
    if (worker->waits.poller == wait)
        worker->waits.poller = NULL;
}

static void step_in(struct vbi_worker *worker, struct vbi_wait *wait)
{
    vbi_worker_enter(worker);
    unlist(worker, wait);
}

void vbi_waiter_give_way(struct vbi_worker *worker, struct vbi_wait *wait)
{
    unsigned entries = worker->lock.entries;
    step_out(worker, wait, false);
    vbi_lock_give_way(&worker->lock, entries);
    step_in(worker, wait);
}

void vbi_waiter_yield(struct vbi_worker *worker, struct vbi_wait *wait)
{
    step_out(worker, wait, false);
    sched_yield();
    step_in(worker, wait);
}

int64_t vbi_waiter_follow(struct vbi_worker *worker, struct vbi_wait *wait, unsigned yields,
                          int64_t until)
{
    step_out(worker, wait, true);
    int64_t longest_ns = 0;
    bool is_over = false;
    for (int64_t before = vbi_now(), now; yields-- && !is_over; before = now) {
        sched_yield();
        now = vbi_now();
        longest_ns = VBI_MAX(longest_ns, now - before);
        is_over = vbi_thread_take_wakeup() || now >= until;
    }
    wait->had_signal = !is_over && vbi_thread_sleep(until);
    step_in(worker, wait);
    return longest_ns;
}

void vbi_waiter_sleep(struct vbi_worker *worker, struct vbi_wait *wait, int64_t until)
{
    if (!step_out(worker, wait, true)) {
        wait->had_signal = vbi_thread_sleep(until);
        step_in(worker, wait);
        return;
    }
    struct vbi_wakeups wakeups;
    worker->waits.has_sleeper = true;
    vbi_worker_await(worker, vbi_ms_until(until), &wakeups);
    wait->had_signal = wakeups.count < 0;
    worker->waits.has_sleeper = false;
    step_in(worker, wait);
    vbi_worker_clear(worker, &wakeups);
}

void vbi_waiter_ask(struct vbi_worker *worker, struct vbi_wait *wait)
{
    struct vbi_stop_check check = worker->stop_check;
    wait->thread = vbi_self;
    vbi_append(&worker->waits.asking, &wait->node);
    vbi_worker_leave(worker);
    bool stops = vbi_stop_check_ask(check);
    step_in(worker, wait);
    wait->is_stopped = stops;
}

static void forget_own(struct vbi_worker *worker, struct vbi_list *waits)
{
    VBI_EACH_SAFE (wait, waits, struct vbi_wait, node) {
        if (wait->thread == vbi_self)
            unlist(worker, wait);
    }
}

void vbi_waiters_forget_own(struct vbi_worker *worker)
{
    forget_own(worker, &worker->waits.asleep);
    forget_own(worker, &worker->waits.asking);
}

void vbi_waiters_dismiss(struct vbi_worker *worker)
{
    struct vbi_waits *waits = &worker->waits;
    while (!vbi_list_empty(&waits->asleep) || !vbi_list_empty(&waits->asking) || waits->away ||
           vbi_lock_is_wanted(&worker->lock)) {
        VBI_EACH (wait, &waits->asleep, struct vbi_wait, node)
            wake(worker, wait);
        vbi_worker_leave(worker);
        nanosleep(&(struct timespec){.tv_nsec = 100 * VBI_US}, NULL);
        vbi_worker_enter(worker);
    }
}
