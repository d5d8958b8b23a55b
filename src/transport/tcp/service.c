#include "transport/tcp/service.h"

#include "base/fork.h"
#include "base/loop.h"
#include "transport/tcp/output.h"
#include "transport/tcp/progress.h"
#include "transport/tcp/send_queue.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#define PRESENT_NS (VBI_TCP_AWAY_NS / 2)
#define STAND_BACK_NS (20 * VBI_US)

void vbi_tcp_service_defer(struct vbi_tcp_iface *iface, int64_t now)
{
    if (VBI_LIKELY(iface->timer_at != VBI_NEVER && iface->timer_at >= now + PRESENT_NS))
        return;
    vbi_tcp_set_timer(iface, now + VBI_TCP_AWAY_NS);
    vbi_tcp_send_acks(iface, now - PRESENT_NS);
}

static bool is_program_polling(const struct vbi_tcp_iface *iface, int64_t now)
{
    return now - atomic_load_explicit(&iface->polled_at, memory_order_relaxed) < PRESENT_NS;
}

/* True if the timer has fired. */
static bool await_work(const struct vbi_tcp_iface *iface, bool is_serving, int64_t due_at)
{
    struct pollfd fds[] = {{iface->timer_fd, POLLIN, 0}, {iface->epoll_fd, POLLIN, 0}};
    eventfd_t times; /* A timer reads like an eventfd. */
    return poll(fds, is_serving ? 2 : 1, is_serving ? vbi_ms_until(due_at) : -1) > 0 &&
           fds[0].revents && eventfd_read(iface->timer_fd, &times) == 0;
}

/*
 * False if the program serves the sockets itself: it has come back, or sleeps in a call that they
 * wake. Either way its next poll sets the timer.
 */
static bool take_turn(struct vbi_tcp_iface *iface, bool was_polling)
{
    int64_t now = vbi_now();
    bool is_serving = !was_polling && !is_program_polling(iface, now);
    if (iface->timer_at <= now)
        iface->timer_at = VBI_NEVER;
    vbi_tcp_send_tails(iface, now);
    if (now >= iface->refusal_due_at)
        vbi_tcp_expire_refusals(iface, now);
    if (is_serving) {
        vbi_tcp_cool(iface);
        vbi_tcp_serve_ready(iface, now);
        vbi_tcp_send_acks(iface, VBI_NEVER);
    } else {
        vbi_tcp_service_defer(iface, now);
    }
    if (iface->is_armed && !(vbi_list_empty(&iface->news) && vbi_list_empty(&iface->advanced))) {
        iface->is_armed = false;
        eventfd_write(iface->base.terms.wake_fd, 1);
    }
    return is_serving &&
           !(iface->is_watched && iface->link_count && *iface->base.terms.has_sleeper);
}

static void *run(void *argument)
{
    struct vbi_tcp_iface *iface = argument;
    int64_t due_at = VBI_NEVER;
    for (bool is_serving = true, must_stop = false; !must_stop;) {
        bool has_fired = await_work(iface, is_serving, due_at);
        /* Asked before the lock too, since one long poll seems old by the time that it ends. */
        bool was_polling = is_program_polling(iface, vbi_now());
        if (was_polling && !has_fired) {
            is_serving = false;
            continue;
        }
        if (iface->is_wanted) /* The lock is not fair, and a busy peer could keep it here. */
            nanosleep(&(struct timespec){.tv_nsec = STAND_BACK_NS}, NULL);
        pthread_mutex_lock(&iface->lock);
        must_stop = iface->must_stop;
        is_serving = !must_stop && take_turn(iface, was_polling);
        due_at = iface->refusal_due_at;
        pthread_mutex_unlock(&iface->lock);
    }
    return NULL;
}

static int open_descriptors(struct vbi_tcp_iface *iface)
{
    iface->epoll_fd = VBI_FD_OPEN(epoll_create1(EPOLL_CLOEXEC));
    if (iface->epoll_fd >= 0)
        iface->timer_fd = VBI_FD_OPEN(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
    struct epoll_event unarmed = {.events = EPOLLONESHOT, .data.ptr = &iface->wakeup};
    if (iface->timer_fd < 0 ||
        epoll_ctl(iface->base.terms.epoll_fd, EPOLL_CTL_ADD, iface->epoll_fd, &unarmed))
        return vbi_fail_errno(errno, "cannot watch TCP connections");
    return 0;
}

static void close_descriptors(struct vbi_tcp_iface *iface)
{
    if (iface->epoll_fd >= 0)
        epoll_ctl(iface->base.terms.epoll_fd, EPOLL_CTL_DEL, iface->epoll_fd, NULL);
    vbi_fd_close(iface->epoll_fd);
    vbi_fd_close(iface->timer_fd);
    iface->epoll_fd = iface->timer_fd = -1;
}

int vbi_tcp_service_start(struct vbi_tcp_iface *iface)
{
    if (iface->has_thread)
        return 0;
    if (!iface->scratch && !(iface->scratch = malloc(VBI_TCP_SCRATCH_BYTES)))
        return vbi_no_memory();
    int rc = open_descriptors(iface);
    if (rc == 0)
        rc = vbi_thread_start(&iface->thread, run, iface);
    if (rc < 0)
        close_descriptors(iface);
    else
        pthread_setname_np(iface->thread, "verbena-tcp");
    iface->has_thread = rc == 0;
    return rc;
}

void vbi_tcp_service_stop(struct vbi_tcp_iface *iface)
{
    if (iface->has_thread) {
        vbi_tcp_lock(iface);
        iface->must_stop = true;
        vbi_tcp_set_timer(iface, 1);
        vbi_tcp_unlock(iface);
        pthread_join(iface->thread, NULL);
    }
    close_descriptors(iface);
    free(iface->scratch);
}
