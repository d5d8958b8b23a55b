/*
 * Spinning wins when the peer has a core of its own, and only delays it when they share one. So
 * the budget shrinks each time that a spin is in vain, and grows with each wait that ends within
 * it. Two ends that both sleep would never learn that they need not, so now and then one wait
 * tries the whole budget.
 *
 * A yield that comes back after a short while shows that this core is shared with others who also
 * wait and yield, such as the ranks of an oversubscribed job. Then a wait does not spin at all.
 * Under a tracer or an emulator every yield looks so; hence this needs a vain trial, and ends with
 * the next trial.
 *
 * Where yields keep taking a whole time slice, the other never yields, and only a sleeper gets the
 * core back when its message comes. Then waits sleep without yielding for a while.
 */
#include "transport/wait.h"

#include "transport/intake.h"

#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#define GROWTH_PER_WAIT_NS VBI_US
#define LONE_YIELD_NS (2 * VBI_US)
#define LONG_YIELD_NS (500 * VBI_US) /* beside which a spin costs nothing */
#define TIME_SLICE_NS VBI_MS
#define NO_YIELDS_NS (32 * VBI_MS)
#define UNARMED_NS (10 * VBI_MS) /* between polls of a queue that the card would not arm */
#define TRIAL_GAP_MIN_NS (2 * VBI_MS)
#define TRIAL_GAP_MAX_NS (1000 * VBI_MS)
enum {
    YIELDS_BEFORE_SLEEP = 16,
    LONE_YIELDS_TO_SPIN = 32, /* in a row; the scheduler may pass over the others a few times */
    HOGGING_PER_SLICE = 4,    /* against 1 less for each shorter yield */
    HOGGING_MAX = 5 * HOGGING_PER_SLICE,
    WAITS_OF_A_GOOD_RUN = 256,
    EVENTS_AT_ONCE = 8
};

/* Returns when the set must be polled for want of an event. */
static int64_t arm_set(struct vbi_cq_set *set)
{
    int64_t due = VBI_NEVER;
    for (struct vbi_cq *cq = set->at; cq < set->at + set->count; cq++)
        if (!cq->armed && !(cq->armed = ibv_req_notify_cq(cq->cq, 0) == 0))
            due = vbi_now() + UNARMED_NS;
    return due;
}

/* What falls due with no completion to tell of it. */
static void arm_timer(struct vbi_engine *engine, int64_t poll_at)
{
    const struct vbi_link *link = VBI_FIRST(&engine->stopped, struct vbi_link, node);
    int64_t stall = vbi_bounces_stall_time(&engine->bounces);
    int64_t at = VBI_MIN(VBI_MIN(stall, poll_at), link ? link->destroy_at : VBI_NEVER);
    at = VBI_MIN(at, engine->pump_at);
    struct itimerspec once = {.it_value = {at / (1000 * VBI_MS), at % (1000 * VBI_MS)}};
    if (at != VBI_NEVER)
        timerfd_settime(engine->timer_fd, TFD_TIMER_ABSTIME, &once, NULL);
}

void vbi_engine_arm(struct vbi_engine *engine)
{
    int64_t receiving = arm_set(&engine->receiving), sending = arm_set(&engine->sending);
    arm_timer(engine, VBI_MIN(receiving, sending));
}

/* If another event waits, the descriptor stays readable. */
static bool take_event(struct ibv_comp_channel *channel)
{
    struct ibv_cq *cq;
    void *context;
    if (ibv_get_cq_event(channel, &cq, &context))
        return false;
    ibv_ack_cq_events(cq, 1);
    ((struct vbi_cq *)context)->armed = false;
    return true;
}

bool vbi_engine_sleep(struct vbi_engine *engine, int timeout_ms)
{
    bool took_event = false;
    struct epoll_event events[EVENTS_AT_ONCE];
    int count = epoll_wait(engine->epoll_fd, events, EVENTS_AT_ONCE, timeout_ms);
    for (int i = 0; i < count; i++) {
        void *source = events[i].data.ptr;
        eventfd_t times; /* A timer reads like an eventfd. */
        if (source == &engine->signal_fd || source == &engine->timer_fd)
            eventfd_read(*(int *)source, &times);
        else
            took_event |= take_event(source);
    }
    return took_event;
}

static int64_t spin_budget_ns(const struct vbi_engine *engine, int64_t now)
{
    const struct vbi_spin *spin = &engine->spin;
    int64_t most = engine->tuning.spin_us * VBI_US;
    if (now >= spin->trial_at)
        return most;
    return VBI_MIN(most, spin->budget_ns + (spin->waits - 1) * GROWTH_PER_WAIT_NS);
}

static void note_vain_spin(struct vbi_engine *engine, int64_t now)
{
    struct vbi_spin *spin = &engine->spin;
    if (spin->waits >= WAITS_OF_A_GOOD_RUN)
        spin->trial_gap_ns = 0;
    if (now >= spin->trial_at) {
        spin->trial_gap_ns = VBI_CLAMP(2 * spin->trial_gap_ns, TRIAL_GAP_MIN_NS, TRIAL_GAP_MAX_NS);
        spin->trial_at = now + spin->trial_gap_ns;
    }
    spin->budget_ns = spin_budget_ns(engine, now) / 4;
    spin->waits = 1;
}

static void judge_neighbours(struct vbi_spin *spin, int64_t yield_ns, int64_t now)
{
    if (spin->crowding)
        spin->waits = 1; /* They did not spin, so they make no good run. */
    if (yield_ns < LONE_YIELD_NS)
        spin->crowding -= spin->crowding > 0;
    else if (yield_ns >= LONG_YIELD_NS || now >= spin->trial_at)
        spin->crowding = 0;
    else if (spin->trial_gap_ns > TRIAL_GAP_MIN_NS)
        spin->crowding = LONE_YIELDS_TO_SPIN;
    if (yield_ns < TIME_SLICE_NS)
        spin->hogging -= spin->hogging > 0;
    else
        spin->hogging = VBI_MIN(spin->hogging + HOGGING_PER_SLICE, HOGGING_MAX);
    if (spin->hogging == HOGGING_MAX)
        spin->yield_again_at = now + NO_YIELDS_NS;
}

/* One that returns at once shows that nobody wants this core, so spinning harms nobody. */
static void yield(struct vbi_engine *engine, struct vbi_wait *wait, int64_t before)
{
    sched_yield();
    int64_t now = vbi_now(), idle_ns = now - wait->idle_since;
    judge_neighbours(&engine->spin, now - before, now);
    if (now - before < LONE_YIELD_NS && idle_ns < engine->tuning.spin_us * VBI_US)
        engine->spin.budget_ns = 2 * idle_ns;
    else
        wait->yields++;
}

static bool should_yield(const struct vbi_engine *engine, const struct vbi_wait *wait, int64_t now)
{
    if (now < engine->spin.yield_again_at && wait->call.in != VBI_IN_COLLECTIVE)
        return false;
    /* Among others who yield, only the switches are ours, and those count against the budget. */
    return wait->yields < YIELDS_BEFORE_SLEEP ||
           (engine->spin.crowding &&
            wait->yields * LONE_YIELD_NS < engine->tuning.spin_us * VBI_US);
}

static bool take_in(struct vbi_engine *engine, const struct vbi_wait *wait)
{
    if (wait->takes_in)
        return vbi_take_in(engine);
    return wait->call.awaited && vbi_take_in_notes(wait->call.awaited);
}

static int watch_for_deadlock(struct vbi_wait *wait, int64_t now)
{
    int rc = wait->call.in ? vbi_deadlock_watch(&wait->call, now) : 0;
    wait->has_deadlocked = rc < 0;
    if (rc > 0)
        wait->was_active = wait->takes_in = true;
    return rc;
}

int vbi_wait_slowly(struct vbi_engine *engine, struct vbi_wait *wait)
{
    int64_t now = vbi_now();
    bool is_first = !wait->started;
    if (is_first) {
        wait->started = wait->idle_since = now;
        if (wait->takes_in)
            vbi_intake_retry(engine);
    }
    wait->was_active |= take_in(engine, wait);
    if (is_first && wait->call.in)
        vbi_deadlock_begin(&wait->call, now);
    int64_t deadline = wait->timeout_ns ? wait->started + wait->timeout_ns : VBI_NEVER;
    if (now >= deadline)
        return VB_ETIMEDOUT;
    if (wait->was_active) {
        wait->was_active = wait->has_given_up = false;
        wait->idle_since = now;
        wait->yields = 0;
        return 0;
    }
    int rc = watch_for_deadlock(wait, now);
    if (rc)
        return VBI_MIN(rc, 0);
    wait->has_given_up |= engine->spin.crowding > 0;
    if (!wait->has_given_up && now - wait->idle_since < spin_budget_ns(engine, now))
        return 0;
    if (!wait->has_given_up)
        note_vain_spin(engine, now);
    wait->has_given_up = true;

    /* Where cores are short, a yield costs far less than a sleep and a wake-up. */
    if (should_yield(engine, wait, now)) {
        yield(engine, wait, now);
    } else {
        vbi_engine_arm(engine);
        wait->was_active = vbi_progress_fully(engine);
        if (!wait->was_active) {
            int64_t probe_at = wait->call.in ? vbi_deadlock_due(&wait->call) : VBI_NEVER;
            vbi_engine_sleep(engine, vbi_ms_until(VBI_MIN(deadline, probe_at)));
            wait->was_active = vbi_progress_fully(engine);
        }
    }
    wait->polls |= VBI_POLLS_PER_LOOK - 1; /* Come back after one poll. */
    return 0;
}
