#include "transport/tcp/polling.h"

#include "base/copy.h"
#include "transport/tcp/output.h"
#include "transport/tcp/progress.h"
#include "transport/tcp/send_queue.h"
#include "transport/tcp/service.h"

#include <sys/epoll.h>

#define LOOK_NS (2 * VBI_US)       /* between looks at the other sockets, while one is polled */
#define HOT_LOOK_NS (25 * VBI_US)  /* the same, if that one has had something as recently */
#define BUSY_LOOK_NS (50 * VBI_US) /* the same, if it has something now */
#define IDLE_NS VBI_MS /* after which system calls should not slow the other transports' polls */
enum {
    HOT_STREAK = 4,
    UNWATCHED_STREAK = 64, /* so that leaving epoll and coming back cost little beside it */
    TURNS_PER_LINK = 3,    /* as it was started, fails and is released */
    DRAIN_ROUNDS = 16,     /* enough for all that a socket can hold */
};

/* Events */

static int deliver_completions(struct vbi_tcp_iface *iface)
{
    const struct vbi_iface_terms *terms = &iface->base.terms;
    int count = 0;
    for (struct vbi_tcp_link *link;
         (link = VBI_FIRST(&iface->advanced, struct vbi_tcp_link, advanced_node)); count++) {
        vbi_unlist(&link->advanced_node);
        link->queue.completed = link->completed;
        vbi_tcp_unlock(iface);
        terms->events->completed(terms->owner, &link->base, &link->queue);
        vbi_tcp_lock(iface);
    }
    return count;
}

int vbi_tcp_deliver_frames(struct vbi_tcp_link *link)
{
    struct vbi_tcp_iface *iface = link->iface;
    struct vbi_frame *frames = link->arrived;
    int count = (int)link->arrived_count;
    if (!frames)
        return 0;
    link->arrived = NULL;
    link->arrived_end = &link->arrived;
    link->arrived_count = link->arrived_bytes = 0;
    vbi_tcp_unlock(iface);
    for (struct vbi_frame *frame; (frame = frames);) {
        frames = frame->next;
        frame->buffers = &iface->buffers;
        iface->buffers.held++;
        iface->base.terms.events->received(link->base.lanes, frame);
    }
    vbi_tcp_lock(iface);
    return count;
}

static bool deliver_failure(struct vbi_tcp_link *link)
{
    const struct vbi_iface_terms *terms = &link->iface->base.terms;
    struct vbi_send_queue *queue = &link->queue;
    if (link->state != VBI_TCP_ENDED || queue->is_stopped || queue->failure ||
        (!link->failure && link->completed == queue->posted))
        return false;
    queue->failure = link->failure ? link->failure : VBI_PATH_FAILED;
    queue->failure_text = link->failure_text;
    queue->failed_id = link->completed;
    queue->limit = 0;
    vbi_tcp_unlock(link->iface);
    terms->events->failed(terms->owner, &link->base);
    vbi_tcp_lock(link->iface);
    return true;
}

void vbi_tcp_free_link(struct vbi_tcp_link *link)
{
    vbi_tcp_pool_give(&link->iface->pool, link->arrived);
    vbi_map_free(&link->windows);
    vbi_unlist(&link->node);
    vbi_unlist(&link->advanced_node);
    vbi_unlist(&link->news_node);
    link->iface->link_count--;
    free(link);
}

static void close_link(struct vbi_tcp_link *link)
{
    struct vbi_tcp_iface *iface = link->iface;
    if (link->base.owner) {
        vbi_tcp_unlock(iface);
        iface->base.terms.events->closed(&link->base);
        vbi_tcp_lock(iface);
    }
    vbi_tcp_free_link(link);
}

/*
 * Completions go first, since a frame may end its connection, which then counts what is open. The
 * turns are limited, because the service thread may add news for as long as a peer sends.
 */
static int deliver(struct vbi_tcp_iface *iface)
{
    int count = deliver_completions(iface);
    for (unsigned turns = TURNS_PER_LINK * iface->link_count; !vbi_list_empty(&iface->news);) {
        if (!turns--)
            return count + 1;
        struct vbi_tcp_link *link = VBI_TAKE(&iface->news, struct vbi_tcp_link, news_node);
        bool is_released = link->is_released; /* If a handler releases it, it is listed again. */
        if (link->base.owner) {
            count += vbi_tcp_deliver_frames(link);
            count += deliver_completions(iface);
            count += deliver_failure(link);
        }
        if (is_released)
            close_link(link);
    }
    return count;
}

/* Polling */

/* A look takes as long as a read, and delays what arrives meanwhile on the @polled link. */
static bool must_look(const struct vbi_tcp_iface *iface, const struct vbi_tcp_link *polled,
                      enum vbi_poll how, bool has_moved, int64_t now)
{
    unsigned others = iface->socket_count - (polled && vbi_tcp_has_socket(polled));
    if (iface->blocked_count || !others)
        return iface->blocked_count;
    if (!polled || how != VBI_POLL_QUICKLY)
        return true;
    bool is_hot = polled == iface->hot && now - iface->active_at < HOT_LOOK_NS;
    return now - iface->looked_at >= (has_moved ? BUSY_LOOK_NS : is_hot ? HOT_LOOK_NS : LOOK_NS);
}

/* Read from @link without asking epoll, which saves a system call when something has come. */
static int serve(struct vbi_tcp_iface *iface, struct vbi_tcp_link *link, enum vbi_poll how,
                 int64_t now)
{
    atomic_store_explicit(&iface->polled_at, VBI_NEVER, memory_order_relaxed);
    vbi_tcp_end_burst(iface);
    vbi_tcp_service_defer(iface, now);
    if (VBI_UNLIKELY(now >= iface->refusal_due_at))
        vbi_tcp_expire_refusals(iface, now);
    if (link != iface->hot && iface->is_hot_unwatched)
        vbi_tcp_cool(iface);
    else if (link && link == iface->hot && iface->hot_streak >= UNWATCHED_STREAK)
        vbi_tcp_unwatch_hot(iface);
    int count = link && vbi_tcp_serve(link, now);
    if (must_look(iface, link, how, count, now))
        count += vbi_tcp_serve_ready(iface, now);
    if (count)
        iface->active_at = now;
    iface->rests_until = now - iface->active_at > IDLE_NS ? now + LOOK_NS : 0;
    atomic_store_explicit(&iface->polled_at, now, memory_order_relaxed);
    return count;
}

static int drain(struct vbi_tcp_iface *iface, int64_t now)
{
    unsigned rounds = DRAIN_ROUNDS + iface->socket_count / VBI_TCP_READY_AT_ONCE;
    int count = 0;
    vbi_tcp_cool(iface);
    for (int moved; rounds-- && (moved = vbi_tcp_serve_ready(iface, now));)
        count += moved;
    return count;
}

int vbi_tcp_poll(struct vbi_iface *base, enum vbi_poll how)
{
    struct vbi_tcp_iface *iface = vbi_tcp_iface(base);
    if (!atomic_load_explicit(&iface->link_count, memory_order_relaxed))
        return 0;
    int64_t now = vbi_now();
    if (how == VBI_POLL_QUICKLY && now < iface->rests_until)
        return 0;
    vbi_tcp_lock(iface);
    bool is_hot = iface->socket_count == 1 || iface->hot_streak >= HOT_STREAK;
    int count = serve(iface, is_hot ? iface->hot : NULL, how, now);
    if (count && how == VBI_DRAIN_ALL)
        count += drain(iface, now);
    count += how == VBI_DRAIN_SENDS ? deliver_completions(iface) : deliver(iface);
    vbi_tcp_unlock(iface);
    return count;
}

static int64_t take_expected(struct vbi_tcp_link *link, const struct vbi_expected_frame *expected)
{
    struct vbi_frame *frame = link->arrived;
    if (!frame || !vbi_tcp_is_expected(expected, frame->bytes, frame->len))
        return VBI_GOT_NOTHING;
    size_t len = frame->len - VBI_FRAME_HEAD;
    vbi_copy(expected->body, frame->bytes + VBI_FRAME_HEAD, len);
    if (!(link->arrived = frame->next))
        link->arrived_end = &link->arrived;
    link->arrived_count--;
    link->arrived_bytes -= frame->len;
    frame->next = NULL;
    vbi_tcp_pool_give(&link->iface->pool, frame);
    return (int64_t)len;
}

int64_t vbi_tcp_receive(struct vbi_lane *lane, const struct vbi_expected_frame *expected)
{
    struct vbi_tcp_link *link = vbi_tcp_link(lane->link);
    struct vbi_tcp_iface *iface = link->iface;
    vbi_tcp_lock(iface);
    link->in.expected = expected;
    int count = link->arrived ? 0 : serve(iface, link, VBI_POLL_QUICKLY, vbi_now());
    int64_t got = link->in.expected ? take_expected(link, expected) : link->in.expected_len;
    link->in.expected = NULL;
    if (got < 0 && count + deliver(iface))
        got = VBI_GOT_OTHER;
    vbi_tcp_unlock(iface);
    return got;
}

void vbi_tcp_repost(struct vbi_buffers *buffers)
{
    struct vbi_tcp_iface *iface = VBI_OWNER(buffers, struct vbi_tcp_iface, buffers);
    vbi_tcp_lock(iface);
    vbi_tcp_pool_give(&iface->pool, buffers->idle);
    vbi_tcp_unlock(iface);
    buffers->idle = NULL;
    buffers->idle_count = 0;
}

/* Sleeping. The sockets wake the program, and unless that sleeps in a call, the service thread too.
 */

int64_t vbi_tcp_arm(struct vbi_iface *base)
{
    struct vbi_tcp_iface *iface = vbi_tcp_iface(base);
    if (!atomic_load_explicit(&iface->link_count, memory_order_relaxed))
        return VBI_NEVER;
    struct epoll_event once = {.events = EPOLLIN | EPOLLONESHOT, .data.ptr = &iface->wakeup};
    vbi_tcp_lock(iface);
    iface->is_armed = true;
    vbi_tcp_cool(iface);
    if (!iface->is_watched)
        iface->is_watched = !epoll_ctl(base->terms.epoll_fd, EPOLL_CTL_MOD, iface->epoll_fd, &once);
    int64_t due_at = iface->refusal_due_at;
    vbi_tcp_unlock(iface);
    return due_at;
}

void vbi_tcp_clear_wakeup(struct vbi_wakeup *wakeup)
{
    struct vbi_tcp_iface *iface = VBI_OWNER(wakeup, struct vbi_tcp_iface, wakeup);
    vbi_tcp_lock(iface);
    iface->is_watched = false;
    vbi_tcp_unlock(iface);
}
