#include "transport/engine.h"

#include "base/fork.h"
#include "transport/events.h"
#include "transport/inbox.h"
#include "transport/post.h"
#include "transport/xrc.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum {
    RARE_EVERY = 64, /* calls of vbi_progress() */
    WINDOW_MIN = 512 * 1024,
    BOUNCE_MIN = 8192,
    THRIFTY_INLINE = 88, /* halves a send queue, which cards pin */
};

static void size_buffers(struct vbi_engine *engine)
{
    const struct vbi_queues *queues = &engine->tuning.queues;
    size_t largest = VBI_MAX(queues->at[queues->count - 1].size, BOUNCE_MIN);
    size_t room = vbi_memlock_room();
    engine->window_bytes = (uint32_t)VBI_MAX(WINDOW_MIN, 4 * largest);
    engine->inline_bytes = room >= 64 * VBI_MIB ? VBI_INLINE_MAX : THRIFTY_INLINE;
    size_t budget = VBI_CLAMP(room / 16, 128 * VBI_KIB, 4 * VBI_MIB);
    vbi_bounces_init(&engine->bounces, engine->domain, largest, VBI_MAX(budget, 4 * largest));
}

static int watch(const struct vbi_engine *engine, int *fd)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = fd};
    return *fd < 0 ? -1 : epoll_ctl(engine->epoll_fd, EPOLL_CTL_ADD, *fd, &event);
}

int vbi_engine_open(struct vbi_engine *engine, struct vbi_domain *domain,
                    const struct vbi_tuning *tuning, const struct vbi_hooks *hooks)
{
    engine->domain = domain;
    engine->tuning = *tuning;
    engine->hooks = hooks;
    engine->batch = 1;
    engine->pump_at = VBI_NEVER;
    struct vbi_list *lists[] = {
        &engine->unrung,   &engine->failed, &engine->blocked, &engine->ended,   &engine->ready,
        &engine->unread,   &engine->unfit,  &engine->probed,  &engine->stopped, &engine->retired,
        &engine->open_ops, &engine->spent,  &engine->conns,   &engine->resuming};
    for (size_t i = 0; i < VBI_COUNT(lists); i++)
        vbi_list_init(lists[i]);
    vbi_loans_init(&engine->loans);
    pthread_mutex_init(&engine->setup_lock, NULL);
    pthread_mutex_init(&engine->open_lock, NULL);
    pthread_mutex_lock(&domain->lock);
    vbi_append(&domain->engines, &engine->domain_node);
    pthread_mutex_unlock(&domain->lock);
    size_buffers(engine);

    engine->epoll_fd = VBI_FD_OPEN(epoll_create1(EPOLL_CLOEXEC));
    engine->signal_fd =
        engine->epoll_fd < 0 ? -1 : VBI_FD_OPEN(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    engine->timer_fd =
        engine->signal_fd < 0
            ? -1
            : VBI_FD_OPEN(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
    if (watch(engine, &engine->timer_fd) || watch(engine, &engine->signal_fd))
        return vbi_fail_errno(errno, "cannot create the event queue");
    engine->links = calloc(VBI_LINKS_MAX, sizeof *engine->links);
    if (!engine->links)
        return vbi_no_memory();
    return tuning->queues.at[0].kind == 'X' ? vbi_xrc_file_open(engine) : 0;
}

void vbi_engine_empty(struct vbi_engine *engine)
{
    vbi_events_discard(engine);
    vbi_loans_free(&engine->loans);
    vbi_links_reap(engine, true);
    vbi_rqs_reap(engine);
}

void vbi_engine_close(struct vbi_engine *engine)
{
    for (int i = 0; i < VBI_DEVICES_MAX; i++)
        vbi_station_close(engine->stations[i]);
    for (struct vbi_work *work; (work = engine->spare_works);) {
        engine->spare_works = work->next;
        free(work);
    }
    vbi_bounces_free(&engine->bounces);
    vbi_xrc_file_close(engine);
    pthread_mutex_lock(&engine->domain->lock);
    vbi_unlist(&engine->domain_node);
    pthread_mutex_unlock(&engine->domain->lock);
    vbi_domain_drop(engine->domain);
    free(engine->links);
    vbi_fd_close(engine->timer_fd);
    vbi_fd_close(engine->signal_fd);
    vbi_fd_close(engine->epoll_fd);
    pthread_mutex_destroy(&engine->open_lock);
    pthread_mutex_destroy(&engine->setup_lock);
}

void vbi_engine_signal(struct vbi_engine *engine)
{
    engine->has_mail = true;
    eventfd_write(engine->signal_fd, 1);
}

static inline int poll_one(struct vbi_engine *engine, const struct vbi_cq *cq)
{
    struct ibv_wc wcs[VBI_POLL_BATCH];
    int count = ibv_poll_cq(cq->cq, VBI_POLL_BATCH, wcs);
    if (VBI_UNLIKELY(count < 0))
        vbi_conns_hear_poll_failure(engine, cq);
    if (count <= 0)
        return 0;
    cq->complete(engine, wcs, count);
    return count;
}

static inline int poll_set(struct vbi_engine *engine, struct vbi_cq_set *set)
{
    int count = 0;
    const struct vbi_cq *end = set->at + atomic_load_explicit(&set->count, memory_order_acquire);
    for (const struct vbi_cq *cq = set->at; cq < end; cq++)
        count += poll_one(engine, cq);
    return count;
}

static void drain_set(struct vbi_engine *engine, struct vbi_cq_set *set)
{
    /* Others may keep sending, so stop after as many as the queue can have held. */
    for (const struct vbi_cq *cq = set->at; cq < set->at + set->count; cq++)
        for (int left = cq->cq->cqe, count = 1; left >= 0 && count; left -= count)
            count = poll_one(engine, cq);
}

void vbi_engine_drain_sends(struct vbi_engine *engine)
{
    drain_set(engine, &engine->sending);
}

void vbi_engine_drain(struct vbi_engine *engine)
{
    vbi_engine_drain_sends(engine);
    drain_set(engine, &engine->receiving);
}

static void resume_connections(struct vbi_engine *engine)
{
    /* Those that join during the drain need one of their own. */
    struct vbi_list due;
    vbi_list_init(&due);
    for (struct vbi_conn *conn;
         (conn = VBI_TAKE(&engine->resuming, struct vbi_conn, resuming_node));)
        vbi_append(&due, &conn->resuming_node);
    if (!vbi_list_empty(&due))
        vbi_engine_drain(engine);
    for (struct vbi_conn *conn; (conn = VBI_TAKE(&due, struct vbi_conn, resuming_node));)
        vbi_conn_hear_past(conn);
}

void vbi_engine_settle(struct vbi_engine *engine)
{
    while (engine->is_unsettled) {
        engine->is_unsettled = false;
        /* The peer's last word may explain the failure, so it is heard first. */
        if (!vbi_list_empty(&engine->failed))
            vbi_engine_drain(engine);
        for (struct vbi_sq *sq; (sq = VBI_TAKE(&engine->failed, struct vbi_sq, failed_node));)
            vbi_conns_hear_failure(sq);
        resume_connections(engine);
        for (struct vbi_conn *conn;
             (conn = VBI_TAKE(&engine->ended, struct vbi_conn, ended_node));) {
            engine->hooks->ended(conn);
            vbi_conn_drop(conn);
        }
        vbi_pump_blocked(engine); /* What the stopped links held is free. */
    }
}

void vbi_engine_attend(struct vbi_engine *engine)
{
    do {
        if (atomic_exchange(&engine->has_mail, false))
            engine->hooks->mail(engine);
        vbi_engine_settle(engine);
    } while (engine->has_mail);
}

static bool is_pump_due(struct vbi_engine *engine)
{
    bool is_due = engine->pump_at != VBI_NEVER && engine->pump_at <= vbi_now();
    if (is_due)
        engine->pump_at = VBI_NEVER;
    return vbi_bounces_mark_stalled(&engine->bounces) || engine->owes_pump || is_due;
}

static inline int progress(struct vbi_engine *engine, bool fully)
{
    int count = 0;
    if (VBI_UNLIKELY(!vbi_list_empty(&engine->unrung)))
        vbi_ring_doorbells(engine);
    /* With nothing signalled, only a failure can complete. */
    if (engine->works_signalled || fully)
        count += poll_set(engine, &engine->sending);
    count += poll_set(engine, &engine->receiving);
    if (fully && !vbi_list_empty(&engine->stopped))
        count += vbi_links_reap(engine, false);
    if (fully && !vbi_list_empty(&engine->retired))
        count += vbi_rqs_reap(engine);
    if (fully && is_pump_due(engine)) {
        vbi_pump_blocked(engine);
        count++;
    }
    if (VBI_UNLIKELY(atomic_load_explicit(&engine->has_mail, memory_order_relaxed) ||
                     engine->is_unsettled)) {
        vbi_engine_attend(engine);
        count++;
    }
    return count;
}

int vbi_progress_fully(struct vbi_engine *engine)
{
    engine->polls_to_full = RARE_EVERY;
    return progress(engine, true);
}

int vbi_progress(struct vbi_engine *engine)
{
    if (VBI_UNLIKELY(!engine->polls_to_full))
        return vbi_progress_fully(engine);
    engine->polls_to_full--;
    return progress(engine, false);
}
