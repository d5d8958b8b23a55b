#include "transport/verbs/card.h"

#include "discover/cgroup.h"
#include "discover/channels.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#define UNARMED_NS (10 * VBI_MS) /* between polls of a queue that the card would not arm */

/* Reading an event is a system call, which can wait until the program has had its message. */
static void note_events(struct vbi_wakeup *wakeup)
{
    const struct vbi_card *card = VBI_OWNER(wakeup, struct vbi_card, wakeup);
    card->iface->cards_with_events |= (uint64_t)1 << card->device->base.index;
}

/* A queue whose event is left unread stays unarmed, and gives EPOLLET no further edge. */
void vbi_cards_take_events(struct vbi_verbs_iface *iface)
{
    for (; iface->cards_with_events; iface->cards_with_events &= iface->cards_with_events - 1) {
        const struct vbi_card *card = iface->cards[__builtin_ctzll(iface->cards_with_events)];
        for (struct vbi_cq *cq; (cq = vbi_take_cq_event(card->channel));)
            if (vbi_cq_is_open(cq)) /* The private thread may have made it during the sleep. */
                cq->is_armed = false;
    }
}

static int open_channel(struct vbi_card *card)
{
    card->channel = vbi_create_comp_channel(card->device->context);
    if (!card->channel)
        return vbi_fail_verb(errno, card->device->base.name, "cannot create a completion channel");
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = &card->wakeup};
    if (!epoll_ctl(card->iface->base.terms.epoll_fd, EPOLL_CTL_ADD, card->channel->fd, &event))
        return 0;
    int rc = vbi_fail_errno(errno, "cannot watch a completion channel");
    vbi_destroy_comp_channel(card->channel);
    card->channel = NULL;
    return rc;
}

int vbi_card_get(struct vbi_verbs_iface *iface, struct vbi_device *device, struct vbi_card **out)
{
    struct vbi_card *card = iface->cards[device->index];
    if (!card) {
        card = iface->cards[device->index] = malloc(sizeof *card);
        if (!card)
            return vbi_no_memory();
        *card = (struct vbi_card){iface, vbi_verbs_device(device), .wakeup = {note_events}};
        VBI_LISTS_INIT(&card->shared, &card->xrc_senders, &card->spare_windows);
    }
    *out = card;
    card->generation = card->next_generation;
    VBI_TRY(card->channel ? 0 : open_channel(card));
    if (card->scratch.base)
        return 0;
    return vbi_region_map(&card->scratch, iface->domain, VBI_SCRATCH_BYTES,
                          VBI_ACCESS_READ | VBI_ACCESS_READ_SINK, device);
}

static void destroy_cqs(struct vbi_cq_set *set, const struct vbi_card *card)
{
    for (struct vbi_cq *cq = set->at; cq < set->at + set->count; cq++)
        if (cq->is_open && cq->card == card)
            ibv_destroy_cq(cq->cq);
}

void vbi_card_close(struct vbi_card *card)
{
    if (card->xrcd)
        ibv_close_xrcd(card->xrcd);
    destroy_cqs(&card->iface->receiving, card);
    destroy_cqs(&card->iface->sending, card);
    if (card->channel)
        vbi_destroy_comp_channel(card->channel);
    vbi_region_free(&card->scratch);
    free(card);
}

void vbi_health_fail(struct vbi_health *health)
{
    struct vbi_card *card = health->card;
    if (atomic_exchange(&health->has_failed, true) || !card)
        return;
    unsigned generation = health->generation;
    if (health->has_generation)
        atomic_compare_exchange_strong(&card->next_generation, &generation, generation + 1);
    card->iface->has_new_failures = true;
    eventfd_write(card->iface->base.terms.wake_fd, 1);
}

bool vbi_health_is_stale(const struct vbi_health *health)
{
    return health->has_generation ? health->generation != health->card->generation
                                  : health->has_failed;
}

static int open_cq(struct vbi_cq *cq, uint32_t size)
{
    const struct vbi_verbs_device *device = cq->card->device;
    cq->cq = ibv_create_cq(device->context, (int)size, cq, cq->card->channel, 0);
    if (!cq->cq)
        return vbi_fail_to_create(errno, "a completion queue", &device->base);
    int err = ibv_req_notify_cq(cq->cq, 0); /* The data path may be asleep already. */
    if (err) {
        ibv_destroy_cq(cq->cq);
        return vbi_fail_errno(err, "cannot arm a completion queue on %s", device->base.name);
    }
    cq->is_armed = true;
    cq->has_reported_loss = false;
    cq->is_open = true;
    return 0;
}

/*
 * Not every card can resize a CQ, so the next is twice as large, and few are polled. Cards add one
 * entry, and round up to a power of two.
 */
static uint32_t size_after(uint32_t last)
{
    enum {
        DOUBLING_ENDS = 65535
    };
    uint32_t size = 1;
    while (size < 2 * last && size < DOUBLING_ENDS)
        size = 2 * size + 1;
    return size;
}

int vbi_cq_reserve(struct vbi_card *card, struct vbi_cq_set *set, vbi_cq_handler *handle,
                   uint32_t entries, uint32_t least, uint32_t shared, struct vbi_cq **out)
{
    const struct vbi_verbs_device *device = card->device;
    uint32_t size = shared + least, most = device->limits.max_cqe;
    struct vbi_cq *cq = set->at;
    for (; cq < set->at + set->count; cq++) {
        if (!cq->is_open || cq->card != card || cq->handle != handle ||
            vbi_health_is_stale(&cq->health))
            continue;
        if (cq->free_entries >= entries) {
            cq->free_entries -= entries;
            cq->users++;
            *out = cq;
            return 0;
        }
        size = VBI_MAX(size, size_after((uint32_t)cq->cq->cqe));
    }
    for (cq = set->at; cq < set->at + set->count && cq->is_open;)
        cq++;
    size = VBI_MAX(VBI_MIN(size, most), shared + entries);
    if (cq == set->at + VBI_CQS_MAX || size > most)
        return vbi_fail(VB_ELIMIT, "queues",
                        "%s cannot hold the completions of %u more buffers; use fewer, or shared "
                        "queues (VERBENA_QUEUES)",
                        device->base.name, size);
    cq->card = card;
    cq->handle = handle;
    cq->free_entries = size - shared - entries;
    cq->users = 1;
    cq->health = (struct vbi_health){.card = card,
                                     .has_generation = shared && set == &card->iface->receiving,
                                     .generation = card->generation};
    VBI_TRY(open_cq(cq, size));
    set->count += cq == set->at + set->count;
    *out = cq;
    return 0;
}

void vbi_cqs_reap(struct vbi_cq_set *set)
{
    for (struct vbi_cq *cq = set->at; cq < set->at + set->count; cq++) {
        if (cq->is_open && !cq->users && vbi_health_is_stale(&cq->health)) {
            cq->is_open = false;
            ibv_destroy_cq(cq->cq);
        }
    }
}

void vbi_cq_report_loss(struct vbi_cq *cq)
{
    if (cq->has_reported_loss)
        return;
    cq->has_reported_loss = true;
    vbi_health_fail(&cq->health);
    cq->handle(cq, NULL, -1);
}

static int drain(struct vbi_cq *cq, struct ibv_wc *wcs, int most)
{
    /* Peers may keep sending, so stop after as many as the queue can have held. */
    int total = 0;
    for (int count = 1; count && vbi_cq_is_open(cq) && total <= cq->cq->cqe; total += count)
        count = vbi_cq_poll_into(cq, wcs, most);
    return total;
}

int vbi_cq_drain(struct vbi_cq *cq)
{
    struct ibv_wc wcs[VBI_POLL_BATCH];
    return drain(cq, wcs, VBI_POLL_BATCH);
}

int vbi_cqs_drain(struct vbi_verbs_iface *iface, bool only_sends)
{
    struct ibv_wc wcs[VBI_SEND_DRAIN_BATCH];
    int count = 0;
    for (unsigned i = 0; i < iface->sending.count; i++)
        count += drain(&iface->sending.at[i], wcs, VBI_SEND_DRAIN_BATCH);
    for (unsigned i = 0; i < iface->receiving.count && !only_sends; i++)
        count += vbi_cq_drain(&iface->receiving.at[i]);
    return count;
}

int64_t vbi_cqs_arm(struct vbi_cq_set *set)
{
    int64_t due = VBI_NEVER;
    for (struct vbi_cq *cq = set->at; cq < set->at + set->count; cq++)
        if (vbi_cq_is_open(cq) && !cq->is_armed &&
            !(cq->is_armed = ibv_req_notify_cq(cq->cq, 0) == 0))
            due = vbi_now() + UNARMED_NS;
    return due;
}
