#include "protocol/background.h"

#include "base/fork.h"
#include "base/loop.h"
#include "protocol/progress.h"
#include "protocol/waiters.h"

#include <poll.h>
#include <sys/eventfd.h>

/* Each look takes a core from the program for some microseconds, so a busy one gets fewer. */
#define GAP_MIN_NS (500 * VBI_US)
#define GAP_MAX_NS (4 * VBI_MS)
#define GAP_WITHOUT_WORK_NS (100 * VBI_MS)
#define HASTE_NS (32 * VBI_MS) /* after the last sign of async work */

/* Returns whether the worker's descriptor is readable. That is cleared only under the lock. */
static bool sleep_until(struct vbi_worker *worker, int64_t until, bool watches)
{
    struct pollfd fds[] = {{.fd = worker->background.rouse_fd, .events = POLLIN},
                           {.fd = worker->epoll_fd, .events = POLLIN}};
    int64_t ns = VBI_MAX(until - vbi_now(), 0);
    const struct timespec span = {ns / (1000 * VBI_MS), ns % (1000 * VBI_MS)};
    eventfd_t times;
    if (ppoll(fds, watches ? 2 : 1, until == VBI_NEVER ? NULL : &span, NULL) < 0)
        nanosleep(&(struct timespec){.tv_nsec = GAP_MAX_NS}, NULL); /* `ulimit -n` is below 2 */
    if (fds[0].revents)
        eventfd_read(fds[0].fd, &times);
    return fds[1].revents;
}

static bool is_asked_for(const struct vbi_background *background)
{
    return background->must_stop || background->must_inspect;
}

static bool has_async_work(struct vbi_background *background)
{
    return atomic_exchange(&background->expects_work, false) || background->has_open_ops;
}

/* Return once the program has gone for one gap with next to no polls. */
static void await_absence(struct vbi_worker *worker)
{
    struct vbi_background *background = &worker->background;
    int64_t since = vbi_now(), hasty_until = 0, hasty_gap_ns = GAP_MIN_NS;
    for (unsigned seen = worker->full_polls; !is_asked_for(background);) {
        int64_t now = vbi_now();
        background->is_hasty = now < hasty_until; /* First, so that no call for haste is missed. */
        if (has_async_work(background)) {
            background->is_hasty = true;
            hasty_until = now + HASTE_NS;
        }
        if (seen != worker->full_polls) {
            seen = worker->full_polls;
            since = now;
            hasty_gap_ns = now < hasty_until ? VBI_MIN(2 * hasty_gap_ns, GAP_MAX_NS) : GAP_MIN_NS;
        }
        int64_t until = since + (now < hasty_until ? hasty_gap_ns : GAP_WITHOUT_WORK_NS);
        if (now >= until)
            break;
        sleep_until(worker, until, false);
    }
    background->is_hasty = true;
}

/* Make progress until there is none to make, or the program is back. */
static enum vbi_rest serve(struct vbi_worker *worker)
{
    if (!vbi_list_empty(&worker->waits.asleep))
        return VBI_RESTS_BEHIND_CALLS;
    while (!vbi_lock_is_wanted(&worker->lock) && !is_asked_for(&worker->background)) {
        bool is_idle = !vbi_progress_fully(worker) && !vbi_worker_prepare_sleep(worker);
        vbi_waiters_wake(worker);
        if (is_idle)
            return VBI_RESTS_ARMED;
    }
    return VBI_LOOKS;
}

/* Returns whether there is work that no thread of the program is about to do. */
static bool rest(struct vbi_worker *worker, bool is_watched)
{
    struct vbi_background *background = &worker->background;
    for (enum vbi_rest how; (how = background->rest) != VBI_LOOKS && !is_asked_for(background);) {
        if (!sleep_until(worker, VBI_NEVER, how == VBI_RESTS_ARMED))
            continue;
        background->expects_work |= is_watched;
        return atomic_exchange(&background->rest, VBI_LOOKS) == VBI_RESTS_ARMED && !is_watched;
    }
    return false;
}

static void *run(void *argument)
{
    struct vbi_worker *worker = argument;
    struct vbi_background *background = &worker->background;
    for (bool has_work = false;;) {
        if (!has_work)
            await_absence(worker);
        if (background->must_stop)
            return NULL;
        vbi_lock_acquire(&worker->lock);
        if (atomic_exchange(&background->must_inspect, false))
            worker->hooks->inspected(worker);
        background->rest = serve(worker);
        bool is_watched = worker->waits.watcher;
        vbi_lock_release(&worker->lock, false);
        has_work = rest(worker, is_watched);
    }
}

int vbi_background_start(struct vbi_worker *worker)
{
    struct vbi_background *background = &worker->background;
    VBI_TRY(vbi_thread_start(&background->thread, run, worker));
    pthread_setname_np(background->thread, "verbena-work");
    return 0;
}

void vbi_background_stop(struct vbi_worker *worker)
{
    worker->background.must_stop = true;
    vbi_background_rouse(&worker->background);
    pthread_join(worker->background.thread, NULL);
}

void vbi_background_inspect(struct vbi_worker *worker)
{
    worker->background.must_inspect = true;
    eventfd_write(worker->background.rouse_fd, 1);
}
