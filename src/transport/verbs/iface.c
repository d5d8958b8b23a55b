#include "transport/verbs/iface.h"

#include "base/log.h"
#include "transport/verbs/chain.h"
#include "transport/verbs/events.h"
#include "transport/verbs/link_setup.h"
#include "transport/verbs/link_teardown.h"
#include "transport/verbs/loopback.h"
#include "transport/verbs/post.h"
#include "transport/verbs/receive.h"
#include "transport/verbs/shared_queue.h"
#include "transport/verbs/window.h"
#include "transport/verbs/xrc.h"

static inline int poll_set(struct vbi_cq_set *set)
{
    int count = 0;
    const struct vbi_cq *end = set->at + atomic_load_explicit(&set->count, memory_order_acquire);
    for (struct vbi_cq *cq = set->at; cq < end; cq++)
        count += vbi_cq_poll(cq);
    return count;
}

static bool maintain(struct vbi_verbs_iface *iface, bool is_last)
{
    bool has_news = iface->has_new_failures && atomic_exchange(&iface->has_new_failures, false);
    if (has_news) {
        iface->has_had_failures = true;
        vbi_events_act(iface);
    }
    if (iface->early_signals)
        vbi_confirm_idle_queues(iface);
    if (!vbi_list_empty(&iface->released))
        has_news |= vbi_links_reap(iface, is_last ? VBI_NEVER : vbi_now());
    if (has_news && iface->has_had_failures)
        vbi_stale_queues_reap(iface);
    return has_news;
}

static VBI_NEVER_INLINE int poll_all(struct vbi_verbs_iface *iface, enum vbi_poll how)
{
    if (VBI_UNLIKELY(how == VBI_DRAIN_SENDS || how == VBI_DRAIN_ALL))
        return vbi_cqs_drain(iface, how == VBI_DRAIN_SENDS);
    /* With nothing signalled, only a failure can complete. */
    int count = iface->signalled || how != VBI_POLL_QUICKLY ? poll_set(&iface->sending) : 0;
    count += poll_set(&iface->receiving);
    if (VBI_LIKELY(how == VBI_POLL_QUICKLY))
        return count;
    return count + maintain(iface, how == VBI_POLL_LAST);
}

static int poll(struct vbi_iface *base, enum vbi_poll how)
{
    struct vbi_verbs_iface *iface = vbi_verbs_iface(base);
    struct vbi_cq *first = iface->receiving.at;
    if (how != VBI_POLL_QUICKLY || iface->signalled ||
        atomic_load_explicit(&iface->receiving.count, memory_order_acquire) != 1 ||
        !vbi_cq_is_open(first) || first->handle != vbi_receives_complete)
        return poll_all(iface, how);
    return vbi_receives_poll(iface, first);
}

static int64_t arm(struct vbi_iface *base)
{
    struct vbi_verbs_iface *iface = vbi_verbs_iface(base);
    const struct vbi_verbs_link *link =
        VBI_FIRST(&iface->released, struct vbi_verbs_link, released_node);
    vbi_cards_take_events(iface);
    int64_t receiving = vbi_cqs_arm(&iface->receiving), sending = vbi_cqs_arm(&iface->sending);
    return VBI_MIN(VBI_MIN(receiving, sending), link ? link->destroy_at : VBI_NEVER);
}

static void close_iface(struct vbi_iface *base)
{
    struct vbi_verbs_iface *iface = vbi_verbs_iface(base);
    for (int i = 0; i < VBI_DEVICES_MAX; i++) {
        struct vbi_card *card = iface->cards[i];
        if (!card)
            continue;
        vbi_srqs_close(card);
        vbi_mws_free_spare(card);
        vbi_card_close(card);
    }
    vbi_xrc_file_close(iface);
    pthread_mutex_destroy(&iface->setup_lock);
    free(iface->links);
    free(iface);
}

static void close_device(struct vbi_device *device)
{
    vbi_loopback_close(vbi_verbs_device(device));
    vbi_device_close(device);
}

static const struct vbi_transport verbs = {
    .id = VBI_VERBS,
    .register_memory = vbi_device_register,
    .register_dmabuf = vbi_device_register_dmabuf,
    .deregister = vbi_device_deregister,
    .close_device = close_device,
    .local_atomic = vbi_loopback_atomic,
    .local_copy = vbi_loopback_copy,
    .open_window = vbi_mw_open,
    .close_window = vbi_mw_close,
    .create = vbi_verbs_create,
    .connect = vbi_verbs_connect,
    .start = vbi_verbs_start,
    .stop = vbi_verbs_stop,
    .release = vbi_verbs_release,
    .revoke = vbi_verbs_revoke,
    .post = vbi_verbs_post,
    .send_inline = vbi_verbs_send_inline,
    .stage_inline = vbi_verbs_stage_inline,
    .write_inline = vbi_verbs_write_inline,
    .post_batch = vbi_verbs_post_batch,
    .confirm = vbi_verbs_confirm,
    .ring = vbi_verbs_ring,
    .poll = poll,
    .receive = vbi_verbs_receive,
    .arm = arm,
    .close = close_iface,
};

int vbi_verbs_open_devices(struct vbi_domain *domain, const vb_host *host, const char *selector)
{
    return vbi_devices_open(domain, host, selector, &verbs);
}

static bool changes_ports(enum ibv_event_type type)
{
    return type == IBV_EVENT_PORT_ACTIVE || type == IBV_EVENT_PORT_ERR ||
           type == IBV_EVENT_GID_CHANGE || type == IBV_EVENT_LID_CHANGE ||
           type == IBV_EVENT_PKEY_CHANGE || type == IBV_EVENT_SM_CHANGE ||
           type == IBV_EVENT_CLIENT_REREGISTER;
}

bool vbi_verbs_read_events(struct vbi_device *device)
{
    bool has_changed = false, has_failed = false;
    errno = 0;
    for (struct ibv_async_event event;
         !ibv_get_async_event(vbi_verbs_device(device)->context, &event);) {
        vbi_log("%s: %s", device->name, ibv_event_type_str(event.event_type));
        has_changed |= vbi_event_note(&event) || changes_ports(event.event_type);
        if (changes_ports(event.event_type))
            vbi_verbs_device(device)->loopback_is_stale = true;
        has_failed |= event.event_type == IBV_EVENT_DEVICE_FATAL;
        ibv_ack_async_event(&event);
    }
    if (has_failed || errno == EIO)
        device->has_failed = has_changed = true;
    return has_changed;
}

void vbi_verbs_default_queues(const struct vbi_domain *domain, bool xrc, struct vbi_queues *queues)
{
    /*
     * Half of the memlock that is left, so that the program and further contexts have room too.
     * Peers are spread over the cards, and each card that has one needs queues of its own.
     */
    size_t budget = VBI_MIN(vbi_memlock_room() / 2, 24 * VBI_MIB);
    budget /= VBI_MAX(vbi_domain_cards_in_use(domain), 1);
    vbi_queues_default_shared(queues, xrc ? 'X' : 'S', budget);
}

int vbi_verbs_open(struct vbi_domain *domain, const struct vbi_queues *queues, bool are_default,
                   const struct vbi_iface_terms *terms, struct vbi_iface **out)
{
    struct vbi_verbs_iface *iface = calloc(1, sizeof *iface);
    if (!iface)
        return vbi_no_memory();
    iface->base = (struct vbi_iface){.transport = &verbs, .terms = *terms};
    iface->domain = domain;
    iface->queues = *queues;
    iface->queues_are_default = are_default;
    VBI_LISTS_INIT(&iface->released, &iface->all_links, &iface->datagram_queues);
    pthread_mutex_init(&iface->setup_lock, NULL);
    vbi_sending_init(iface);
    iface->growth_left = vbi_memlock_room() / 4;
    *out = &iface->base;
    iface->links = calloc(VBI_LINKS_MAX, sizeof *iface->links);
    if (!iface->links)
        return vbi_no_memory();
    return queues->at[0].kind == 'X' ? vbi_xrc_file_open(iface) : 0;
}

uint64_t vbi_verbs_xrc_domain(const struct vbi_iface *iface)
{
    return vbi_verbs_iface(iface)->xrc_file ? vbi_verbs_iface(iface)->xrc_file->id : 0;
}

unsigned vbi_verbs_lane_count(const struct vbi_iface *iface, const struct vbi_device *device)
{
    struct vbi_queues queues;
    vbi_rq_specs(vbi_verbs_iface(iface), device, false, &queues);
    return queues.count;
}

int vbi_verbs_prepare(struct vbi_iface *base, struct vbi_device *device, bool xrc)
{
    struct vbi_verbs_iface *iface = vbi_verbs_iface(base);
    struct vbi_card *card;
    pthread_mutex_lock(&iface->setup_lock);
    int rc = vbi_card_get(iface, device, &card);
    if (rc == 0)
        rc = vbi_card_prepare(card, xrc);
    pthread_mutex_unlock(&iface->setup_lock);
    return rc;
}

void vbi_verbs_forget_xrc(struct vbi_link *link)
{
    if (!vbi_link_uses_xrc(link))
        return;
    struct vbi_sq *sq = vbi_sq_of(link->lanes);
    vbi_sq_withdraw(sq);
    if (sq->peer_qpn) /* Its other links would find out only after every retry. */
        vbi_health_fail(&sq->health);
}

int vbi_verbs_send_first(struct vbi_link *link)
{
    uint8_t frame[VBI_FIRST_FRAME_BYTES];
    vbi_store32(frame, link->peer.id << 8);
    for (unsigned i = 0; i < link->lane_count; i++) {
        int err = vbi_sq_send_first(vbi_sq_of(&link->lanes[i]), frame, sizeof frame);
        if (err)
            return vbi_fail_errno(err, "cannot send the first frame on %s", link->device->name);
    }
    return 0;
}
