#include "transport/shm/polling.h"

#include "transport/shm/doorbell.h"
#include "transport/shm/receive.h"
#include "transport/shm/requester.h"
#include "transport/shm/send.h"
#include "transport/shm/teardown.h"
#include "transport/shm/thread.h"
#include "transport/shm/window.h"

/*
 * A peer reads our state with no fence after its own stores, so it may act on the old one while
 * those are on their way. They take nanoseconds, and we look again after this long.
 */
#define RECHECK_NS VBI_MS
#define SWEEP_NS VBI_MS

enum {
    BUSY_MAX = 16,
    ACTIVITY_OF_BUSY = 4,    /* frames and answers, with no sleep or sweep between them */
    FULL_POLLS_PER_LOOK = 8, /* at the clock */
};

static uint32_t activity(const struct vbi_shm_link *link)
{
    return link->frames.arrivals + link->answered;
}

static int on_news(struct vbi_shm_link *link)
{
    struct vbi_shm_iface *iface = link->iface;
    vbi_shm_attend(link);
    if (link->period != iface->period) {
        link->period = iface->period;
        link->activity_before = activity(link);
    } else if (activity(link) - link->activity_before >= ACTIVITY_OF_BUSY && !link->state &&
               iface->busy_count < BUSY_MAX) {
        vbi_shm_set_state(link, VBI_SHM_POLLS);
    }
    return 0;
}

/* Have the peer ring from now on. */
static void ask_for_rings(struct vbi_shm_link *link, uint32_t state, int64_t now)
{
    vbi_shm_set_state(link, state);
    link->recheck_at = now + RECHECK_NS;
}

static void sweep(struct vbi_shm_iface *iface)
{
    int64_t now = vbi_now();
    if (now < iface->sweep_at)
        return;
    iface->sweep_at = now + SWEEP_NS;
    iface->period++;
    VBI_EACH (link, &iface->polled, struct vbi_shm_link, polled_node) {
        if (link->recheck_at <= now)
            link->recheck_at = 0;
        if (link->state & VBI_SHM_POLLS && activity(link) == link->activity_before)
            ask_for_rings(link, link->state & ~VBI_SHM_POLLS, now);
        link->activity_before = activity(link);
    }
}

static bool has_room_come(struct vbi_shm_link *link)
{
    if (!link->frames.room_awaited)
        return false;
    if (vbi_shm_peer_has_left(link))
        link->frames.room_awaited = 0; /* The next try fails the queue. */
    else if (!vbi_shm_has_gained_room(link))
        return false;
    if (link->state & VBI_SHM_WANTS_ROOM)
        vbi_shm_set_state(link, link->state & ~VBI_SHM_WANTS_ROOM);
    return true;
}

static bool is_sending(const struct vbi_shm_link *link)
{
    return link->queue.completed != link->queue.posted || link->frames.room_awaited;
}

static int report_sends(struct vbi_shm_link *link)
{
    bool has_moved = vbi_shm_advance(link);
    if (!has_room_come(link) && link->queue.completed == link->done)
        return has_moved;
    link->queue.completed = link->done;
    const struct vbi_iface_terms *terms = &link->iface->base.terms;
    terms->events->completed(terms->owner, &link->base, &link->queue);
    return 1;
}

/* A handler may stop or release any link, or drain the sends. None of that changes the list. */
static inline int look_at_links(struct vbi_shm_iface *iface, bool drains)
{
    int count = 0;
    for (struct vbi_node *node = iface->polled.ends.next; node != &iface->polled.ends;) {
        struct vbi_shm_link *link = VBI_OWNER(node, struct vbi_shm_link, polled_node);
        if (is_sending(link) && !link->is_released)
            count += report_sends(link);
        if (vbi_shm_has_frame(link) && !link->is_released)
            count += vbi_shm_deliver(link, drains);
        node = node->next;
        if (!link->state && !link->recheck_at && !is_sending(link) && !vbi_shm_has_frame(link))
            vbi_unlist(&link->polled_node);
    }
    return count;
}

static int drain_sends(struct vbi_shm_iface *iface)
{
    int count = 0;
    VBI_EACH (link, &iface->polled, struct vbi_shm_link, polled_node) {
        if (is_sending(link) && !link->is_released)
            count += report_sends(link);
    }
    return count;
}

static VBI_NEVER_INLINE int poll_links(struct vbi_shm_iface *iface, enum vbi_poll how)
{
    if (how == VBI_DRAIN_SENDS)
        return drain_sends(iface);
    if (how != VBI_POLL_QUICKLY && ++iface->full_polls % FULL_POLLS_PER_LOOK == 0)
        sweep(iface);
    if (vbi_shm_has_rung(iface, VBI_SHM_NEWS))
        vbi_shm_answer_bell(iface, VBI_SHM_NEWS, on_news);
    int count = vbi_shm_has_rung(iface, VBI_SHM_REQUESTS) ? vbi_shm_respond_in_poll(iface) : 0;
    if (iface->window_count && !iface->is_about_to_sleep && (count || how != VBI_POLL_QUICKLY))
        vbi_shm_show_polling(iface);
    iface->is_about_to_sleep = false;
    count += look_at_links(iface, how == VBI_DRAIN_ALL);
    for (struct vbi_shm_link *link;
         VBI_UNLIKELY(!vbi_list_empty(&iface->released)) &&
         (link = VBI_TAKE(&iface->released, struct vbi_shm_link, released_node));
         count++) {
        if (link->base.owner)
            iface->base.terms.events->closed(&link->base);
        vbi_shm_free_link(link);
    }
    return count;
}

int vbi_shm_poll(struct vbi_iface *base, enum vbi_poll how)
{
    struct vbi_shm_iface *iface = vbi_shm_iface(base);
    return iface->adopted_count ? poll_links(iface, how) : 0;
}

int64_t vbi_shm_arm(struct vbi_iface *base)
{
    struct vbi_shm_iface *iface = vbi_shm_iface(base);
    if (!iface->adopted_count)
        return VBI_NEVER;
    int64_t now = vbi_list_empty(&iface->polled) ? 0 : vbi_now(), poll_at = VBI_NEVER;
    VBI_EACH (link, &iface->polled, struct vbi_shm_link, polled_node) {
        uint32_t state =
            (link->state & VBI_SHM_STOPPED) | (link->frames.room_awaited ? VBI_SHM_WANTS_ROOM : 0);
        if (state != link->state)
            ask_for_rings(link, state, now);
        else if (link->recheck_at <= now)
            link->recheck_at = 0;
        if (link->recheck_at)
            poll_at = VBI_MIN(poll_at, link->recheck_at);
        vbi_shm_hasten(link);
    }
    iface->period++;
    iface->is_about_to_sleep = true;
    VBI_SHM_STORE(iface->doorbells->polled_at, 0);
    iface->sleeps = (iface->sleeps + 1) | 1;
    atomic_store(&iface->doorbells->sleeps, iface->sleeps);
    vbi_shm_fence(memory_order_seq_cst); /* A peer sees that, or the next poll sees its ring. */
    return poll_at;
}

/* The eventfd is edge-triggered, so it needs no read. */
void vbi_shm_clear_wakeup(struct vbi_wakeup *wakeup)
{
    struct vbi_shm_iface *iface = VBI_OWNER(wakeup, struct vbi_shm_iface, wakeup);
    iface->sleeps += iface->sleeps % 2;
    if (iface->adopted_count)
        VBI_SHM_STORE(iface->doorbells->sleeps, iface->sleeps);
}
