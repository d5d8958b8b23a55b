/*
 * Spinning wins when the peer has a core of its own, and only delays it when they share one. So
 * the budget shrinks each time that a spin is in vain, and grows with each wait that ends within
 * it. Two ends that both sleep would never learn that they need not, so now and then one wait
 * tries the whole budget.
 *
 * A yield that comes back after a short while shows that this core is shared with others who also
 * wait and yield, such as the ranks of an oversubscribed job. Then a wait does not spin at all.
 * Under a tracer or an emulator every yield looks so; hence this needs a trial spin that was
 * wasted, and ends with the next trial.
 *
 * Where yields keep taking a whole time slice, the other never yields, and only a sleeper gets the
 * core back when its message comes. Then waits sleep without yielding for a while.
 *
 * Beside other blocked calls, one that has the lock still spins for itself, since a reply may be
 * quicker than a switch of threads. It leaves the polling to another once the lock is wanted, or
 * its budget is spent.
 */
#include "protocol/wait.h"

#include "protocol/intake.h"

#define GROWTH_PER_WAIT_NS VBI_US
#define FAVOURED_SPIN_NS (30 * VBI_US)
#define LONE_YIELD_NS (2 * VBI_US)
#define LONG_YIELD_NS (500 * VBI_US) /* beside which a spin costs nothing */
#define TIME_SLICE_NS VBI_MS
#define NO_YIELDS_NS (32 * VBI_MS)
#define TRIAL_GAP_MIN_NS (2 * VBI_MS)
#define TRIAL_GAP_MAX_NS (1000 * VBI_MS)
enum {
    YIELDS_BEFORE_SLEEP = 16,
    LONE_YIELDS_TO_SPIN = 32, /* in a row; the scheduler may pass over the others a few times */
    HOGGING_PER_SLICE = 4,    /* against 1 less for each shorter yield */
    HOGGING_MAX = 5 * HOGGING_PER_SLICE,
    WAITS_OF_A_GOOD_RUN = 256
};

static int64_t spin_budget_ns(const struct vbi_worker *worker, int64_t now)
{
    const struct vbi_spin *spin = &worker->spin;
    int64_t most = worker->tuning.spin_us * VBI_US;
    if (now >= spin->trial_at)
        return most;
    int64_t budget_ns = spin->budget_ns + (spin->waits - 1) * GROWTH_PER_WAIT_NS;
    /* A thread that gives up the core to other calls loses the favour, which took long to earn. */
    if (!vbi_list_empty(&worker->waits.asleep) && vbi_lock_is_held_by_favour())
        budget_ns = VBI_MAX(budget_ns, FAVOURED_SPIN_NS);
    return VBI_MIN(most, budget_ns);
}

static void note_wasted_spin(struct vbi_worker *worker, int64_t now)
{
    struct vbi_spin *spin = &worker->spin;
    if (spin->waits >= WAITS_OF_A_GOOD_RUN)
        spin->trial_gap_ns = 0;
    if (now >= spin->trial_at) {
        spin->trial_gap_ns = VBI_CLAMP(2 * spin->trial_gap_ns, TRIAL_GAP_MIN_NS, TRIAL_GAP_MAX_NS);
        spin->trial_at = now + spin->trial_gap_ns;
    }
    spin->budget_ns = spin_budget_ns(worker, now) / 4;
    spin->waits = 1;
}

static void judge_crowding(struct vbi_spin *spin, int64_t yield_ns, int64_t now)
{
    if (spin->crowding)
        spin->waits = 1; /* These waits did not spin, so they do not count. */
    if (yield_ns < LONE_YIELD_NS)
        spin->crowding -= spin->crowding > 0;
    else if (yield_ns >= LONG_YIELD_NS || now >= spin->trial_at)
        spin->crowding = 0;
    else if (spin->trial_gap_ns > TRIAL_GAP_MIN_NS)
        spin->crowding = LONE_YIELDS_TO_SPIN;
}

static void judge_hogging(struct vbi_spin *spin, int64_t yield_ns, int64_t now)
{
    if (yield_ns < TIME_SLICE_NS)
        spin->hogging -= spin->hogging > 0;
    else
        spin->hogging = VBI_MIN(spin->hogging + HOGGING_PER_SLICE, HOGGING_MAX);
    if (spin->hogging == HOGGING_MAX)
        spin->yield_again_at = now + NO_YIELDS_NS;
}

/* A yield that returns at once shows that the core is free, so spinning costs nothing. */
static void yield(struct vbi_worker *worker, struct vbi_wait *wait, int64_t before)
{
    vbi_waiter_yield(worker, wait);
    int64_t now = vbi_now(), idle_ns = now - wait->idle_since;
    judge_crowding(&worker->spin, now - before, now);
    judge_hogging(&worker->spin, now - before, now);
    if (now - before < LONE_YIELD_NS && idle_ns < worker->tuning.spin_us * VBI_US)
        worker->spin.budget_ns = 2 * idle_ns;
    else
        wait->yields++;
}

static bool should_yield(const struct vbi_worker *worker, const struct vbi_wait *wait, int64_t now)
{
    if (now < worker->spin.yield_again_at && wait->call.in != VBI_IN_COLLECTIVE)
        return false;
    /* Among others who yield, only the switches are ours, and those count against the budget. */
    return wait->yields < YIELDS_BEFORE_SLEEP ||
           (worker->spin.crowding &&
            wait->yields * LONE_YIELD_NS < worker->tuning.spin_us * VBI_US);
}

static bool take_in_for(struct vbi_worker *worker, const struct vbi_wait *wait)
{
    /* It waits only for its own card, and its caller's next receive would save the reply a copy. */
    if (wait->op && wait->op->has_succeeded)
        return false;
    if (wait->takes_in)
        return vbi_take_in(worker);
    return wait->call.awaited && vbi_take_in_for_receive(wait->call.awaited);
}

/* Only one of several blocked calls probes for a cycle, so each has its share without one. */
static bool take_in(struct vbi_worker *worker, const struct vbi_wait *wait)
{
    bool moved = take_in_for(worker, wait);
    VBI_EACH (other, &worker->waits.asleep, struct vbi_wait, node) {
        struct vbi_conn *awaited = other->call.awaited;
        moved |= take_in_for(worker, other);
        if (other->takes_in && awaited && vbi_listed(&awaited->intake.node) &&
            vbi_intake_lacks_share(awaited)) {
            awaited->intake.has_own_share = true;
            moved |= vbi_take_in_from(awaited);
        }
    }
    return moved;
}

/* The oldest blocked call that waits for one peer. Whoever polls watches on its behalf. */
static struct vbi_wait *watched_wait(const struct vbi_worker *worker, struct vbi_wait *wait)
{
    struct vbi_wait *oldest = wait->call.in ? wait : NULL;
    VBI_EACH (other, &worker->waits.asleep, struct vbi_wait, node) {
        if (other->call.in && (!oldest || other->started < oldest->started))
            oldest = other;
    }
    return oldest;
}

static int watch_for_deadlock(struct vbi_wait *wait, struct vbi_wait *watched, int64_t now)
{
    int rc = watched ? vbi_deadlock_watch(&watched->call, now) : 0;
    wait->has_deadlocked = rc < 0 && watched == wait;
    if (rc > 0)
        wait->was_active = watched->takes_in = true;
    return rc > 0 || wait->has_deadlocked ? rc : 0;
}

static void begin(struct vbi_worker *worker, struct vbi_wait *wait, int64_t now)
{
    wait->started = wait->idle_since = now;
    wait->interrupt = worker->interrupt;
    if (wait->takes_in)
        vbi_intake_retry(worker);
    if (wait->call.in && watched_wait(worker, wait) == wait)
        vbi_deadlock_begin(&wait->call, now);
}

void vbi_wait_resume(struct vbi_worker *worker, struct vbi_wait *wait, const struct vbi_wait *spun)
{
    begin(worker, wait, spun->started);
    wait->idle_since = spun->idle_since;
    wait->has_given_up = spun->has_given_up;
    wait->polls = spun->polls;
    wait->interrupt = spun->interrupt;
}

static bool has_stop_check(const struct vbi_worker *worker, const struct vbi_wait *wait)
{
    return worker->stop_check.should_stop && (!wait->ignores_interrupts || wait->may_be_stopped);
}

static VBI_COLD int ask_whether_to_stop(struct vbi_worker *worker, struct vbi_wait *wait)
{
    if (wait->keeps_lock)
        return VB_EAGAIN;
    if (!wait->is_stopped)
        vbi_waiter_ask(worker, wait);
    if (wait->is_stopped)
        return vbi_fail_stopped(wait->name);
    wait->ask_at = vbi_now() + VBI_INTERRUPT_LOOK_NS;
    wait->polls |= VBI_POLLS_PER_LOOK - 1;
    return 0;
}

/* The signal's handler has probably set the flag that the check looks at. */
static bool must_ask_now(const struct vbi_worker *worker, const struct vbi_wait *wait)
{
    return wait->had_signal && has_stop_check(worker, wait);
}

/* Another call is spinning, and wakes this one when it is due or has to take over. */
static int follow(struct vbi_worker *worker, struct vbi_wait *wait, int64_t now, int64_t until)
{
    bool yields = now >= worker->spin.yield_again_at && worker->tuning.spin_us;
    int64_t yield_ns = vbi_waiter_follow(worker, wait, yields ? YIELDS_BEFORE_SLEEP : 0, until);
    if (yields)
        judge_hogging(&worker->spin, yield_ns, vbi_now());
    wait->was_active = true;
    return must_ask_now(worker, wait) ? ask_whether_to_stop(worker, wait) : 0;
}

/*
 * What keeps coming may be for a call that shares this core. It would be queued for the rest of the
 * time slice, where that call could take it as it comes.
 */
static int let_due_call_run(struct vbi_worker *worker, struct vbi_wait *wait)
{
    if (!vbi_waiters_have_one_done(worker) || (wait->op && wait->op->state == VBI_OP_DONE))
        return 0;
    if (wait->keeps_lock)
        return VB_EAGAIN;
    vbi_waiter_yield(worker, wait);
    return 0;
}

static int sleep_until(struct vbi_worker *worker, struct vbi_wait *wait, int64_t until)
{
    vbi_worker_arm(worker);
    wait->was_active = vbi_progress_fully(worker);
    if (wait->was_active)
        return 0;
    vbi_waiter_sleep(worker, wait, until);
    if (must_ask_now(worker, wait))
        return ask_whether_to_stop(worker, wait);
    wait->was_active = vbi_progress_fully(worker);
    return 0;
}

/* Our own blocked threads crowd the core too, but their turn can wait for a short spin. */
static bool is_crowded(const struct vbi_worker *worker)
{
    return worker->spin.crowding && vbi_list_empty(&worker->waits.asleep);
}

/* Without the favour, every poll comes here. Alone, a call still looks at the clock seldom. */
static bool may_skip_look(const struct vbi_worker *worker, const struct vbi_wait *wait)
{
    return wait->polls % VBI_POLLS_PER_LOOK && !is_crowded(worker) &&
           !vbi_lock_is_wanted(&worker->lock);
}

int vbi_wait_slowly(struct vbi_worker *worker, struct vbi_wait *wait)
{
    if (may_skip_look(worker, wait)) {
        if (wait->was_active && !vbi_list_empty(&worker->waits.asleep))
            vbi_waiters_wake(worker);
        return 0;
    }
    int64_t now = vbi_now();
    bool is_first = !wait->started;
    if (is_first)
        begin(worker, wait, now);
    wait->was_active |= take_in(worker, wait);
    vbi_worker_run(worker);
    if (is_first || wait->was_active)
        vbi_waiters_wake(worker);
    int64_t deadline = wait->timeout_ns ? wait->started + wait->timeout_ns : VBI_NEVER;
    if (now >= deadline)
        return VB_ETIMEDOUT;
    if (VBI_UNLIKELY(vbi_wait_is_interrupted(worker, wait)))
        return vbi_fail_interrupted(wait->name);
    int64_t until = wait->wake_at ? VBI_MIN(deadline, wait->wake_at) : deadline;
    if (has_stop_check(worker, wait)) {
        if (!wait->ask_at)
            wait->ask_at = wait->started + VBI_INTERRUPT_LOOK_NS;
        if (now >= wait->ask_at || wait->is_stopped)
            return ask_whether_to_stop(worker, wait);
        until = VBI_MIN(until, wait->ask_at);
    }
    bool was_active = wait->was_active;
    if (was_active) {
        wait->was_active = wait->has_given_up = false;
        wait->idle_since = now;
        wait->yields = 0;
    }
    bool follows = vbi_waiters_have_spinner(worker) && !(was_active && vbi_wait_may_be_over(wait));
    if (vbi_lock_is_wanted(&worker->lock)) {
        if (wait->keeps_lock)
            return VB_EAGAIN;
        if (follows)
            return follow(worker, wait, now, until);
        if (!was_active || !wait->op || wait->op->state != VBI_OP_DONE)
            vbi_waiter_give_way(worker, wait);
        return 0;
    }
    if (was_active)
        return is_first || now < worker->spin.yield_again_at ? 0 : let_due_call_run(worker, wait);
    struct vbi_wait *watched = watched_wait(worker, wait);
    int rc = watch_for_deadlock(wait, watched, now);
    if (rc)
        return VBI_MIN(rc, 0);
    wait->has_given_up |= is_crowded(worker);
    if (!wait->has_given_up && now - wait->idle_since < spin_budget_ns(worker, now))
        return 0;
    if (!wait->has_given_up)
        note_wasted_spin(worker, now);
    wait->has_given_up = true;

    /* Where cores are short, a yield costs far less than a sleep and a wake-up. */
    if (wait->keeps_lock)
        rc = VB_EAGAIN;
    else if (follows)
        rc = follow(worker, wait, now, until);
    else if (should_yield(worker, wait, now))
        yield(worker, wait, now);
    else
        rc = sleep_until(worker, wait,
                         VBI_MIN(until, watched ? vbi_deadlock_due(&watched->call) : until));
    wait->polls |= VBI_POLLS_PER_LOOK - 1; /* Come back after one poll. */
    return rc;
}
