#include "transport/verbs/link_setup.h"

#include "transport/latency.h"
#include "transport/user_region.h"
#include "transport/verbs/qp.h"
#include "transport/verbs/receive.h"
#include "transport/verbs/shared_queue.h"
#include "transport/verbs/xrc.h"

enum {
    RESERVE_MIN = 2,
    RESERVE_MAX = 64,
};

int vbi_card_prepare(struct vbi_card *card, bool xrc)
{
    VBI_TRY(xrc ? vbi_xrc_open_domain(card) : 0);
    return vbi_srqs_prepare(card, xrc ? vbi_receives_complete : NULL);
}

/* Ids count up, so that a late frame does not find a new link in its old one's place. */
static int publish(struct vbi_verbs_iface *iface, struct vbi_verbs_link *link)
{
    for (int tries = 0; tries < VBI_LINKS_MAX; tries++) {
        uint32_t id = link->base.own.id = ++iface->last_link_id & VBI_LINK_ID_MASK;
        if (!iface->links[id % VBI_LINKS_MAX]) {
            iface->links[id % VBI_LINKS_MAX] = link;
            iface->links_end = VBI_MAX((uint32_t)iface->links_end, id % VBI_LINKS_MAX + 1);
            iface->link_count++;
            vbi_append(&iface->all_links, &link->node);
            return 0;
        }
    }
    return vbi_fail(VB_ELIMIT, "connections",
                    "this context has its limit of %d links; spread the peers over several",
                    VBI_LINKS_MAX);
}

/* Buffers beyond the credits. On iWARP each lane has one for its first frame. */
static uint32_t reserve_of_lane(const struct vbi_link *link, unsigned i)
{
    return link->device->iwarp + (i ? 0 : link->own.reserve * link->lane_count + VBI_RESERVE_ONCE);
}

static int make_rc_queue_pair(struct vbi_verbs_link *link, unsigned i, uint32_t receives)
{
    struct vbi_link *base = &link->base;
    struct vbi_lane *lane = &base->lanes[i];
    const struct vbi_rq *shared = lane->buffers ? vbi_rq_of(lane->buffers) : link->empty_queue;
    struct ibv_qp_init_attr_ex attr = {
        .qp_type = IBV_QPT_RC,
        .recv_cq = link->cq ? link->cq->cq : NULL,
        .srq = shared ? shared->srq : NULL,
        .cap = {.max_recv_wr = receives, .max_recv_sge = !shared},
    };
    if (receives > (uint32_t)link->card->device->limits.max_qp_wr)
        return vbi_fail(VB_ELIMIT, "queues",
                        "receive queue %u: num and rsv come to %u buffers, and %s allows %d", i + 1,
                        receives, base->device->name, link->card->device->limits.max_qp_wr);
    struct vbi_sq *sq;
    VBI_TRY(vbi_sq_create(link->card, &attr,
                          i               ? VBI_RING_LANE
                          : base->is_main ? VBI_RING_MAIN
                                          : VBI_RING_OTHER,
                          &sq));
    sq->link = base;
    lane->queue = &sq->base;
    lane->max_inline = sq->max_inline;
    lane->address = link->addresses[i] = sq->qp->qp_num;
    return vbi_qp_init(sq->qp, base->device, &base->path);
}

static int make_lane(struct vbi_verbs_link *link, unsigned i, unsigned queue_index, bool xrc)
{
    struct vbi_link *base = &link->base;
    const struct vbi_queue_spec *spec = &base->queues.at[i];
    struct vbi_lane_offer *offer = &base->own.lanes[i];
    struct vbi_rq *rq = NULL;
    uint32_t reserve = reserve_of_lane(base, i);
    *offer = (struct vbi_lane_offer){spec->size, spec->num};
    link->lane_of[queue_index] = &base->lanes[i];
    if (spec->kind == 'P') {
        VBI_TRY(make_rc_queue_pair(link, i, spec->num + reserve));
        int rc = vbi_rq_create_private(vbi_sq_of(&base->lanes[i]), spec, queue_index, reserve, &rq);
        base->lanes[i].buffers = rq ? &rq->base : NULL;
        return rc;
    }
    struct vbi_srq_share share;
    VBI_TRY(vbi_srq_join(link->card, xrc, queue_index, reserve, &share));
    base->lanes[i].buffers = &share.rq->base;
    offer->buffers = share.credits;
    link->promised[i] = share.promised;
    if (xrc && i == 0)
        link->cq = share.rq->xrc_cq;
    return xrc ? 0 : make_rc_queue_pair(link, i, 0);
}

static int make_receiving_lanes(struct vbi_verbs_link *link, unsigned lanes_max, bool xrc)
{
    struct vbi_link *base = &link->base;
    struct vbi_queues all;
    vbi_rq_specs(link->card->iface, base->device, xrc, &all);
    unsigned count = base->lane_count = base->queues.count = VBI_CLAMP(lanes_max, 1, all.count);
    base->queues.max_eager = all.max_eager;
    uint32_t reserve = all.at[0].rsv / (all.at[0].kind == 'P' ? VBI_MAX(count, 1) : 1);
    if (xrc && vbi_srqs_are_crowded(link->card))
        reserve = 0;
    base->own.reserve = VBI_CLAMP(reserve, RESERVE_MIN, RESERVE_MAX);
    link->has_reserved_cq = !xrc;

    /* A peer with fewer queues is offered our smallest ones and our largest. */
    for (unsigned i = 0; i < count; i++) {
        const struct vbi_queue_spec *spec = &all.at[i + 1 == count ? all.count - 1 : i];
        base->queues.at[i] = *spec;
        link->cq_entries += spec->kind == 'P' ? spec->num + reserve_of_lane(base, i) : 0;
    }
    VBI_TRY(vbi_card_prepare(link->card, xrc));
    VBI_TRY(xrc ? 0
                : vbi_receives_reserve_cq(link->card, vbi_receives_complete, link->cq_entries,
                                          &link->cq));
    for (unsigned i = 0; i < count; i++)
        VBI_TRY(make_lane(link, i, i + 1 == count ? all.count - 1 : i, xrc));
    return 0;
}

static int make_sending_lane(struct vbi_verbs_link *link, bool xrc)
{
    bool has_srq = link->base.device->capabilities & VB_CAN_SRQ;
    VBI_TRY(xrc ? vbi_xrc_open_domain(link->card) : 0);
    VBI_TRY(has_srq ? vbi_srq_join_empty(link->card, xrc, &link->empty_queue) : 0);
    return xrc ? 0 : make_rc_queue_pair(link, 0, !has_srq);
}

static void write_address(struct vbi_verbs_link *link)
{
    struct vbi_link *base = &link->base;
    struct vbi_link_address *address = &base->own.address;
    struct vbi_wire out = vbi_writer(address->bytes, sizeof address->bytes);
    vbi_put_number(&out, (uintptr_t)link->card->scratch.base, 8);
    VBI_PUT(&out, link->card->scratch.on[base->device->index].rkey);
    VBI_PUT(&out, link->psn);
    vbi_put_number(&out, vbi_reads_in(base->device), 1);
    vbi_put_number(&out, base->own.lane_count, 1);
    for (unsigned i = 0; i < base->own.lane_count; i++)
        VBI_PUT(&out, link->addresses[i]);
    if (vbi_link_uses_xrc(base))
        vbi_xrc_describe(link, &out);
    VBI_PUT(&out, base->queues.max_eager);
    address->len = out.at - address->bytes;
}

static int make_lanes(struct vbi_verbs_link *link, const struct vbi_link_plan *plan)
{
    struct vbi_link *base = &link->base;
    bool xrc = plan->xrc_domain;
    if (plan->is_main || plan->device->iwarp)
        VBI_TRY(make_receiving_lanes(link, plan->is_main ? plan->lanes_max : 1, xrc));
    else
        VBI_TRY(make_sending_lane(link, xrc));
    base->own.lane_count = base->lane_count;
    VBI_TRY(xrc ? vbi_xrc_attach(link, plan->xrc_domain) : 0);
    write_address(link);
    return 0;
}

static int create(struct vbi_verbs_iface *iface, const struct vbi_link_plan *plan,
                  struct vbi_link **out)
{
    struct vbi_card *card;
    VBI_TRY(vbi_card_get(iface, plan->device, &card));
    struct vbi_verbs_link *link = malloc(sizeof *link);
    if (!link)
        return vbi_no_memory();
    *link = (struct vbi_verbs_link){
        .base = {.lane_count = 1,
                 .transport = iface->base.transport,
                 .iface = &iface->base,
                 .device = plan->device,
                 .own = {.transport = VBI_VERBS,
                         .card = plan->device->index,
                         .has_atomics = !!(plan->device->capabilities & VB_CAN_ATOMICS),
                         .reserve = RESERVE_MIN},
                 .path = plan->path,
                 .latency_ns = VBI_VERBS_LATENCY_NS,
                 .speed_mbps = plan->path.speed_mbps,
                 .is_main = plan->is_main,
                 /* Under XRC, reads arrive at another queue pair than the one that binds. */
                 .has_windows = card->device->has_windows && !plan->xrc_domain},
        .card = card,
        .early_end = &link->early,
        .awaits_first_frame = plan->device->iwarp && !plan->is_dialler,
        .psn = vbi_random() & VBI_PSN_MASK,
        .receiver_health = {.card = card}};
    for (unsigned i = 0; i < VBI_QUEUES_MAX; i++)
        link->base.lanes[i].link = &link->base;
    int rc = publish(iface, link);
    if (rc < 0) {
        free(link);
        return rc;
    }
    *out = &link->base;
    return make_lanes(link, plan);
}

int vbi_verbs_create(struct vbi_iface *base, const struct vbi_link_plan *plan,
                     struct vbi_link **link)
{
    struct vbi_verbs_iface *iface = vbi_verbs_iface(base);
    VBI_TRY(vbi_standby_end(iface->domain, plan->device));
    pthread_mutex_lock(&iface->setup_lock);
    int rc = create(iface, plan, link);
    pthread_mutex_unlock(&iface->setup_lock);
    return rc;
}

static int connect_lanes(struct vbi_verbs_link *link, uint32_t peer_psn)
{
    struct vbi_link *base = &link->base;
    link->is_connected = true;
    base->lane_count = base->peer.lane_count;
    base->queues.count = VBI_MIN(base->queues.count, base->lane_count);
    /* A card acknowledges a write before it is in memory. On iWARP our read has proved that. */
    base->places_late =
        (base->peer.card_count > 1 || base->peer.has_host_access) && !base->device->iwarp;
    int rc = 0;
    for (unsigned i = 0; i < base->lane_count && rc == 0; i++) {
        struct vbi_qp_terms terms = {base->lanes[i].peer_address, peer_psn, link->psn,
                                     VBI_MIN(vbi_reads_out(base->device), link->peer_reads_in),
                                     vbi_reads_in(base->device)};
        if (!vbi_link_uses_xrc(base) && !base->device->iwarp)
            rc = vbi_qp_connect(vbi_sq_of(&base->lanes[i])->qp, base->device, &base->path, &terms);
    }
    return rc;
}

int vbi_verbs_connect(struct vbi_link *base, bool is_last)
{
    struct vbi_verbs_link *link = vbi_verbs_link(base);
    struct vbi_wire in = vbi_reader(base->peer.address.bytes, base->peer.address.len);
    VBI_GET(&in, link->peer_scratch);
    VBI_GET(&in, link->peer_scratch_rkey);
    uint32_t peer_psn = vbi_get_number(&in, 4);
    VBI_GET(&in, link->peer_reads_in);
    unsigned lane_count = vbi_get_number(&in, 1);
    for (unsigned i = 0; i < VBI_MIN(lane_count, VBI_QUEUES_MAX); i++)
        VBI_GET(&in, base->lanes[i].peer_address);
    if (in.bad || !link->peer_reads_in || lane_count < base->peer.lane_count)
        return vbi_fail(VB_EPEER, "protocol", "the peer offered queue pairs that make no sense");
    int rc = link->is_connected ? 0 : connect_lanes(link, peer_psn);
    if (rc == 0 && vbi_link_uses_xrc(base))
        rc = vbi_xrc_advance(link, &in, is_last);
    VBI_GET(&in, base->max_eager); /* 0 if the address ends before it */
    write_address(link);
    return rc;
}
