#include "protocol/worker.h"

#include "base/fork.h"
#include "protocol/memory.h"

#include <sys/eventfd.h>
#include <sys/timerfd.h>

enum {
    WINDOW_MIN = 512 * 1024,
    BOUNCE_MIN = 8192,
};

static int watch(const struct vbi_worker *worker, int *fd)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = fd};
    return *fd < 0 ? -1 : epoll_ctl(worker->epoll_fd, EPOLL_CTL_ADD, *fd, &event);
}

/* A bounce buffer is pinned on each card that uses it, so many cards make do with fewer. */
static size_t bounce_budget(const struct vbi_domain *domain, size_t largest)
{
    unsigned cards = vbi_domain_cards_in_use(domain);
    size_t share = domain->device_count ? vbi_memlock_room() / 16 : SIZE_MAX;
    if (cards <= 2)
        return VBI_MAX(VBI_CLAMP(share, 128 * VBI_KIB, 4 * VBI_MIB), 4 * largest);
    return VBI_MAX(VBI_MIN(share / (cards <= 8 ? cards : 2 * cards), 4 * VBI_MIB), 2 * largest);
}

int vbi_worker_open(struct vbi_worker *worker, struct vbi_domain *domain,
                    const struct vbi_tuning *tuning, const struct vbi_hooks *hooks)
{
    size_t largest = VBI_MAX(tuning->largest_frame, BOUNCE_MIN);
    *worker = (struct vbi_worker){.unblock_at = VBI_NEVER,
                                  .callbacks.next_at = VBI_NEVER,
                                  .hooks = hooks,
                                  .domain = domain,
                                  .any_memory.domain = domain,
                                  .tuning = *tuning,
                                  .window_bytes = VBI_MAX(WINDOW_MIN, 4 * largest)};
    VBI_LISTS_INIT(&worker->conns, &worker->runnable, &worker->blocked, &worker->failed,
                   &worker->halted, &worker->ended, &worker->ready, &worker->unread, &worker->unfit,
                   &worker->probed, &worker->callbacks.due, &worker->callbacks.timed,
                   &worker->open_ops, &worker->waits.asleep, &worker->waits.asking,
                   &worker->loans.borrowers, &worker->loans.first.lent, &worker->loans.kept);
    struct vbi_borrower *first = worker->loans.current = &worker->loans.first;
    first->conns = first->first_conns;
    first->conn_room = VBI_CONNS_LENT_AT_FIRST;
    vbi_append(&worker->loans.borrowers, &first->node);
    vbi_lock_init(&worker->lock);
    pthread_mutex_lock(&domain->workers_lock);
    vbi_append(&domain->workers, &worker->domain_node);
    pthread_mutex_unlock(&domain->workers_lock);
    vbi_bounces_init(&worker->bounces, domain, largest, bounce_budget(domain, largest));

    worker->epoll_fd = VBI_FD_OPEN(epoll_create1(EPOLL_CLOEXEC));
    worker->signal_fd =
        worker->epoll_fd < 0 ? -1 : VBI_FD_OPEN(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    worker->timer_fd =
        worker->signal_fd < 0
            ? -1
            : VBI_FD_OPEN(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
    worker->background.rouse_fd =
        worker->timer_fd < 0 ? -1 : VBI_FD_OPEN(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (worker->background.rouse_fd < 0 || watch(worker, &worker->timer_fd) ||
        watch(worker, &worker->signal_fd))
        return vbi_fail_errno(errno, "cannot create the event queue");
    return 0;
}

void vbi_worker_close(struct vbi_worker *worker)
{
    pthread_mutex_lock(&worker->domain->workers_lock);
    vbi_unlist(&worker->domain_node);
    pthread_mutex_unlock(&worker->domain->workers_lock);
    for (int i = 0; i < VBI_TRANSPORTS; i++)
        if (worker->ifaces[i])
            worker->ifaces[i]->transport->close(worker->ifaces[i]);
    while (worker->spare_message_count)
        free(worker->spare_messages[--worker->spare_message_count]);
    free(worker->op_index.buckets);
    vbi_bounces_free(&worker->bounces);
    vbi_domain_drop(worker->domain);
    vbi_fd_close(worker->background.rouse_fd);
    vbi_fd_close(worker->timer_fd);
    vbi_fd_close(worker->signal_fd);
    vbi_fd_close(worker->epoll_fd);
    vbi_lock_destroy(&worker->lock);
}

void vbi_worker_signal(struct vbi_worker *worker)
{
    worker->is_signalled = true;
    eventfd_write(worker->signal_fd, 1);
    vbi_background_expect(worker);
}

void vbi_background_rouse(struct vbi_background *background)
{
    background->rest = VBI_LOOKS;
    eventfd_write(background->rouse_fd, 1);
}

void vbi_worker_arm(struct vbi_worker *worker)
{
    /* The timer is for what falls due with no completion to tell of it. */
    int64_t at = vbi_bounces_stall_time(&worker->bounces);
    at = VBI_MIN(at, worker->unblock_at);
    at = VBI_MIN(at, worker->callbacks.next_at);
    for (int i = 0; i < VBI_TRANSPORTS; i++) {
        struct vbi_iface *iface = worker->ifaces[i];
        int64_t poll_at = iface ? iface->transport->arm(iface) : VBI_NEVER;
        at = VBI_MIN(at, poll_at);
    }
    struct itimerspec once = {.it_value = {at / (1000 * VBI_MS), at % (1000 * VBI_MS)}};
    if (at != VBI_NEVER)
        timerfd_settime(worker->timer_fd, TFD_TIMER_ABSTIME, &once, NULL);
}

void vbi_worker_await(const struct vbi_worker *worker, int timeout_ms, struct vbi_wakeups *wakeups)
{
    wakeups->count = epoll_wait(worker->epoll_fd, wakeups->at, VBI_COUNT(wakeups->at), timeout_ms);
}

void vbi_worker_clear(struct vbi_worker *worker, const struct vbi_wakeups *wakeups)
{
    for (int i = 0; i < wakeups->count; i++) {
        void *source = wakeups->at[i].data.ptr;
        eventfd_t times; /* A timer reads like an eventfd. */
        if (source == &worker->signal_fd || source == &worker->timer_fd)
            eventfd_read(*(int *)source, &times);
        else
            ((struct vbi_wakeup *)source)->clear(source);
    }
}
