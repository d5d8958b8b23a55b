#include "base/loop.h"

#include "base/error.h"
#include "base/fork.h"

#include <signal.h>
#include <sys/eventfd.h>

#define TIMER_BATCH_NS (10 * VBI_MS)
enum {
    STALL_REPORTS = 16, /* at most, in the length of one stall */
    EVENTS_AT_ONCE = 64,
    TIMERS_AT_ONCE = 32
};

/* Join two heaps whose roots have no siblings. */
static struct vbi_timer *meld(struct vbi_timer *first, struct vbi_timer *second)
{
    if (!first || !second)
        return first ? first : second;
    struct vbi_timer *root = first->at <= second->at ? first : second;
    struct vbi_timer *child = root == first ? second : first;
    child->sibling = root->child;
    if (child->sibling)
        child->sibling->place = &child->sibling;
    root->child = child;
    child->place = &root->child;
    return root;
}

static struct vbi_timer *meld_siblings(struct vbi_timer *first)
{
    struct vbi_timer *pairs = NULL, *root = NULL;
    while (first) {
        struct vbi_timer *second = first->sibling, *rest = second ? second->sibling : NULL;
        first->sibling = NULL;
        if (second)
            second->sibling = NULL;
        struct vbi_timer *pair = meld(first, second);
        pair->sibling = pairs;
        pairs = pair;
        first = rest;
    }
    for (struct vbi_timer *pair; (pair = pairs); root = meld(root, pair)) {
        pairs = pair->sibling;
        pair->sibling = NULL;
    }
    return root;
}

static void add_heap(struct vbi_loop *loop, struct vbi_timer *heap)
{
    loop->soonest = meld(loop->soonest, heap);
    if (loop->soonest)
        loop->soonest->place = &loop->soonest;
}

void vbi_timer_cancel(struct vbi_loop *loop, struct vbi_timer *timer)
{
    if (!timer->place)
        return;
    *timer->place = timer->sibling;
    if (timer->sibling)
        timer->sibling->place = timer->place;
    add_heap(loop, meld_siblings(timer->child));
    timer->child = timer->sibling = NULL;
    timer->place = NULL;
}

void vbi_timer_set(struct vbi_loop *loop, struct vbi_timer *timer, int64_t at)
{
    vbi_timer_cancel(loop, timer);
    timer->at = at;
    add_heap(loop, timer);
}

int64_t vbi_jitter(struct vbi_loop *loop, int64_t span_ns)
{
    loop->jitter = loop->jitter * 6364136223846793005u + 1442695040888963407u;
    return span_ns / 4 * 3 + span_ns / 512 * (int64_t)(loop->jitter >> 56);
}

int vbi_watch(struct vbi_loop *loop, struct vbi_watch *watch, uint32_t events)
{
    /* Found by number: an event may be on its way for a watch that has just been freed. */
    uint64_t key = (uint64_t)watch->fd + 1;
    struct epoll_event event = {.events = events, .data.u64 = key};
    bool is_new = !vbi_map_get(&loop->watches, key);
    VBI_TRY(is_new ? vbi_map_put(&loop->watches, key, watch) : 0);
    if (!epoll_ctl(loop->epoll_fd, is_new ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, watch->fd, &event))
        return 0;
    if (is_new)
        vbi_map_remove(&loop->watches, key);
    return vbi_fail_errno(errno, "cannot watch a descriptor");
}

void vbi_unwatch(struct vbi_loop *loop, struct vbi_watch *watch)
{
    if (vbi_map_get(&loop->watches, (uint64_t)watch->fd + 1) != watch)
        return;
    vbi_map_remove(&loop->watches, (uint64_t)watch->fd + 1);
    epoll_ctl(loop->epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
}

/* A stall began at some time between the last check and the timer that is now late. */
static void check_for_stall(struct vbi_loop *loop, int64_t *checked_at)
{
    int64_t now = vbi_now(), late_ns = loop->soonest ? now - loop->soonest->at : 0;
    /* A backlog of timers is late in every round. The hook visits every peer, so it must be rare.
     */
    if (late_ns > loop->stall_ns && now - *checked_at < loop->stall_ns / STALL_REPORTS)
        return;
    if (late_ns > loop->stall_ns)
        loop->stalled(loop, VBI_MIN(now - *checked_at, late_ns + loop->stall_ns));
    *checked_at = now;
}

static void fire_timers(struct vbi_loop *loop)
{
    int64_t now = vbi_now();
    /* A few at a time, so that the answers to a burst of keep-alives are read in between. */
    for (int i = 0; i < TIMERS_AT_ONCE && loop->soonest && loop->soonest->at <= now; i++) {
        struct vbi_timer *timer = loop->soonest;
        vbi_timer_cancel(loop, timer);
        timer->fire(timer);
        if (vbi_now() - now > TIMER_BATCH_NS) /* A handler has blocked in the kernel. */
            break;
    }
}

static void *run(void *argument)
{
    struct vbi_loop *loop = argument;
    pthread_mutex_lock(&loop->lock);
    for (int64_t checked_at = vbi_now(); !loop->must_stop;) {
        int64_t until = loop->sleeps_until = loop->soonest ? loop->soonest->at : VBI_NEVER;
        pthread_mutex_unlock(&loop->lock);
        struct epoll_event events[EVENTS_AT_ONCE];
        int count = epoll_wait(loop->epoll_fd, events, EVENTS_AT_ONCE, vbi_ms_until(until));
        pthread_mutex_lock(&loop->lock);
        for (int i = 0; i < count; i++) {
            struct vbi_watch *watch = vbi_map_get(&loop->watches, events[i].data.u64);
            eventfd_t kicks;
            if (watch)
                watch->ready(watch);
            else if (!events[i].data.u64)
                eventfd_read(loop->kick_fd, &kicks);
        }
        check_for_stall(loop, &checked_at);
        fire_timers(loop);
        pthread_cond_broadcast(&loop->stepped);
    }
    pthread_mutex_unlock(&loop->lock);
    return NULL;
}

int vbi_loop_open(struct vbi_loop *loop, int64_t stall_ns, vbi_stall_hook *stalled)
{
    *loop = (struct vbi_loop){.stall_ns = stall_ns, .stalled = stalled, .jitter = vbi_random()};
    pthread_mutex_init(&loop->lock, NULL);
    pthread_cond_init(&loop->stepped, NULL);
    loop->epoll_fd = VBI_FD_OPEN(epoll_create1(EPOLL_CLOEXEC));
    loop->kick_fd = loop->epoll_fd < 0 ? -1 : VBI_FD_OPEN(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    struct epoll_event event = {.events = EPOLLIN};
    if (loop->kick_fd < 0 || epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, loop->kick_fd, &event))
        return vbi_fail_errno(errno, "cannot create the connection thread's queue");
    return 0;
}

int vbi_thread_start(pthread_t *thread, void *(*body)(void *), void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int err = pthread_create(thread, NULL, body, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (err == EAGAIN)
        return vbi_fail(VB_ELIMIT, "threads", "cannot start a thread; raise `ulimit -u`");
    return err ? vbi_fail_errno(err, "cannot start a thread") : 0;
}

int vbi_loop_start(struct vbi_loop *loop)
{
    int rc = vbi_thread_start(&loop->thread, run, loop);
    loop->is_running = rc == 0;
    if (rc == 0)
        pthread_setname_np(loop->thread, "verbena");
    return rc;
}

void vbi_loop_stop(struct vbi_loop *loop)
{
    if (!loop->is_running)
        return;
    pthread_mutex_lock(&loop->lock);
    loop->must_stop = true;
    pthread_mutex_unlock(&loop->lock);
    eventfd_write(loop->kick_fd, 1);
    pthread_join(loop->thread, NULL);
    loop->is_running = false;
}

void vbi_loop_close(struct vbi_loop *loop)
{
    vbi_fd_close(loop->kick_fd);
    vbi_fd_close(loop->epoll_fd);
    vbi_map_free(&loop->watches);
    pthread_cond_destroy(&loop->stepped);
    pthread_mutex_destroy(&loop->lock);
}

void vbi_loop_enter(struct vbi_loop *loop)
{
    pthread_mutex_lock(&loop->lock);
}

static void wake_if_oversleeping(struct vbi_loop *loop)
{
    if (!loop->soonest || loop->soonest->at >= loop->sleeps_until)
        return;
    loop->sleeps_until = loop->soonest->at;
    eventfd_write(loop->kick_fd, 1);
}

void vbi_loop_leave(struct vbi_loop *loop)
{
    wake_if_oversleeping(loop);
    pthread_mutex_unlock(&loop->lock);
}

void vbi_loop_await_round(struct vbi_loop *loop, int64_t deadline)
{
    const struct timespec until = {deadline / (1000 * VBI_MS), deadline % (1000 * VBI_MS)};
    wake_if_oversleeping(loop);
    pthread_cond_clockwait(&loop->stepped, &loop->lock, CLOCK_MONOTONIC, &until);
}
