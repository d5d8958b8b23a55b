/* Building and connecting a link. This runs in the private thread. */
#include "transport/link.h"

#include "base/error.h"
#include "transport/frame.h"
#include "transport/xrc.h"

#include <stdlib.h>

enum {
    FIRST_LANE_DEPTH = 64,
    OTHER_LANE_DEPTH = 32,
    /* Under a low memlock limit, each link past the first few has rings of one page. */
    ROOMY_LINKS = 32,
    LEAN_DEPTH = 32,
    LEAN_INLINE = 64,
    ID_MASK = 0xffffff,
    PSN_MASK = 0xffffff,
    CREDIT_SLOTS_MAX = 64,
};

/* Ids count up, so that a late frame does not find a new link in its old one's place. */
static int publish(struct vbi_engine *engine, struct vbi_link *link)
{
    for (int tries = 0; tries < VBI_LINKS_MAX; tries++) {
        link->id = ++engine->last_link_id & ID_MASK;
        if (!engine->links[link->id % VBI_LINKS_MAX]) {
            engine->links[link->id % VBI_LINKS_MAX] = link;
            engine->link_count++;
            return 0;
        }
    }
    return vbi_fail(VB_ELIMIT, "connections",
                    "this context has its limit of %d links; spread the peers over several",
                    VBI_LINKS_MAX);
}

/* A peer with fewer queues is offered our smallest ones and our largest. */
static unsigned queue_of_lane(const struct vbi_link *link, const struct vbi_queues *all, unsigned i)
{
    return i + 1 == link->queues.count ? all->count - 1 : i;
}

static uint32_t reserve_of_lane(const struct vbi_link *link, unsigned i)
{
    return i ? 1 : link->own.credit_slots * link->lane_count + VBI_ONCE_FRAMES;
}

static int reserve_cq(struct vbi_link *link)
{
    uint32_t entries = 0;
    for (unsigned i = 0; i < link->queues.count; i++)
        if (link->queues.at[i].kind == 'P')
            entries += link->queues.at[i].num + reserve_of_lane(link, i);
    int rc = vbi_station_reserve_cq(link->station, entries, &link->cq);
    if (rc == 0)
        link->cq_entries = entries;
    return rc;
}

static int make_rc_queue_pair(struct vbi_link *link, unsigned i, uint32_t receives)
{
    struct vbi_lane *lane = &link->lanes[i];
    struct ibv_qp_init_attr_ex attr = {
        .qp_type = IBV_QPT_RC,
        .recv_cq = (link->cq ? link->cq : link->station->send_cq)->cq,
        .srq = lane->rq ? lane->rq->srq : NULL,
        .cap = {.max_recv_wr = lane->rq ? 0 : receives, .max_recv_sge = !lane->rq},
    };
    if (receives > (uint32_t)link->device->limits.max_qp_wr)
        return vbi_fail(VB_ELIMIT, "queues",
                        "receive queue %u: num and rsv come to %u buffers, and %s allows %d", i + 1,
                        receives, link->device->name, link->device->limits.max_qp_wr);
    const struct vbi_engine *engine = link->station->engine;
    bool is_lean = engine->inline_bytes < VBI_INLINE_MAX && engine->link_count > ROOMY_LINKS;
    uint32_t depth = is_lean ? LEAN_DEPTH : i ? OTHER_LANE_DEPTH : FIRST_LANE_DEPTH;
    uint32_t inline_bytes = is_lean ? LEAN_INLINE : engine->inline_bytes;
    int rc = vbi_sq_create(link->station, &attr, depth,
                           i == 0 || link->device->iwarp ? inline_bytes : 0, &lane->sq);
    if (rc < 0)
        return rc;
    lane->sq->link = link;
    lane->qpn = link->own.lanes[i].address = lane->sq->qp->qp_num;
    return vbi_qp_init(lane->sq->qp, link->device, &link->path);
}

static int make_lane(struct vbi_link *link, unsigned i, unsigned queue_index, bool xrc)
{
    struct vbi_lane *lane = &link->lanes[i];
    const struct vbi_queue_spec *spec = &link->queues.at[i];
    uint32_t reserve = reserve_of_lane(link, i);
    int rc;
    if (spec->kind == 'P') {
        lane->credits = spec->num;
        rc = make_rc_queue_pair(link, i, spec->num + reserve);
        if (rc == 0)
            rc = vbi_rq_create_private(link, lane->sq->qp, spec, queue_index, reserve, &lane->rq);
    } else {
        lane->rq = link->station->shared[xrc][queue_index];
        rc = vbi_rq_admit(lane->rq, reserve, &lane->credits, &lane->promised);
        if (rc == 0 && !xrc)
            rc = make_rc_queue_pair(link, i, 0);
    }
    link->lane_of[queue_index] = lane;
    link->own.lanes[i].size = spec->size;
    link->own.lanes[i].credits = lane->credits;
    return rc;
}

static int make_receiving_lanes(struct vbi_link *link, unsigned lanes_max, bool xrc)
{
    struct vbi_queues all;
    vbi_station_queues(link->station, xrc, &all);
    link->lane_count = link->queues.count = VBI_CLAMP(lanes_max, 1, all.count);
    for (unsigned i = 0; i < link->lane_count; i++)
        link->queues.at[i] = all.at[queue_of_lane(link, &all, i)];
    uint32_t slots =
        all.at[0].kind == 'P' ? all.at[0].rsv / VBI_MAX(link->lane_count, 1) : all.at[0].rsv;
    link->own.credit_slots = VBI_CLAMP(slots, 2, CREDIT_SLOTS_MAX);

    int rc = vbi_station_fill(link->station, xrc);
    if (rc == 0)
        rc = reserve_cq(link);
    for (unsigned i = 0; i < link->lane_count && rc == 0; i++)
        rc = make_lane(link, i, queue_of_lane(link, &all, i), xrc);
    return rc;
}

static int make_lanes(struct vbi_link *link, const struct vbi_link_plan *plan)
{
    bool xrc = plan->xrc_destination;
    link->lane_count = 1;
    int rc;
    if (plan->is_main || link->device->iwarp)
        rc = make_receiving_lanes(link, plan->is_main ? plan->lanes_max : 1, xrc);
    else
        rc = xrc ? vbi_station_fill(link->station, xrc) : make_rc_queue_pair(link, 0, 1);
    link->own.lane_count = link->lanes_made = link->lane_count;
    return rc == 0 && xrc ? vbi_xrc_attach(link, plan->xrc_destination) : rc;
}

static int create(struct vbi_engine *engine, const struct vbi_link_plan *plan,
                  struct vbi_link **out)
{
    struct vbi_station *station;
    int rc = vbi_station_get(engine, plan->device, &station);
    if (rc < 0)
        return rc;
    struct vbi_link *link = malloc(sizeof *link);
    if (!link)
        return vbi_no_memory();
    *link = (struct vbi_link){
        .station = station, .device = plan->device, .path = plan->path, .is_main = plan->is_main};
    link->poll_failures = station->poll_failures;
    vbi_list_init(&link->early);
    vbi_list_init(&link->windows);
    for (unsigned i = 0; i < VBI_QUEUES_MAX; i++)
        link->lanes[i].link = link;
    rc = publish(engine, link);
    if (rc < 0) {
        free(link);
        return rc;
    }
    *out = link;
    link->own = (struct vbi_link_offer){
        .domain_id = engine->domain->id,
        .scratch = (uintptr_t)station->scratch.base,
        .scratch_rkey = station->scratch.mrs[plan->device->index]->rkey,
        .max_message = plan->max_message,
        .id = link->id,
        .psn = vbi_random() & PSN_MASK,
        .window = engine->window_bytes,
        .card = plan->device->index,
        .card_count = engine->domain->device_count,
        .reads_in = vbi_reads_in(plan->device),
        .has_atomics = !!(plan->device->capabilities & VB_CAN_ATOMICS),
        .credit_slots = 2,
    };
    return make_lanes(link, plan);
}

int vbi_link_create(struct vbi_engine *engine, const struct vbi_link_plan *plan,
                    struct vbi_link **link)
{
    pthread_mutex_lock(&engine->setup_lock);
    int rc = create(engine, plan, link);
    pthread_mutex_unlock(&engine->setup_lock);
    return rc;
}

static bool is_sound(const struct vbi_link *link, const struct vbi_link_offer *peer)
{
    if (peer->card >= peer->card_count || peer->card_count > VBI_DEVICES_MAX || !peer->reads_in ||
        !peer->lane_count || peer->lane_count > link->lane_count || !peer->credit_slots ||
        peer->id > ID_MASK || peer->window > INT32_MAX)
        return false;
    for (unsigned i = 0; i < peer->lane_count && link->is_main; i++) {
        const struct vbi_lane_offer *lane = &peer->lanes[i];
        if (lane->size < (i ? lane[-1].size + 1 : VBI_QUEUE_SIZE_MIN) ||
            lane->size > VBI_QUEUE_SIZE_MAX || lane->size > peer->window / 2 || !lane->credits ||
            lane->credits > VBI_QUEUE_NUM_MAX || peer->window < 4 * VBI_FRAME_CHARGE)
            return false;
    }
    return true;
}

static void agree_on_lane(struct vbi_link *link, unsigned i)
{
    struct vbi_lane *lane = &link->lanes[i];
    const struct vbi_link_offer *peer = &link->peer;
    lane->peer_address = peer->lanes[i].address;
    lane->allowed = peer->lanes[i].credits;
    lane->capacity = VBI_MIN(peer->lanes[i].size, vbi_bounce_max(&link->station->engine->bounces));
    /* Return credits in batches so large that the peer's reserve holds every such frame. */
    uint32_t fewest = (lane->credits + peer->credit_slots - 1) / peer->credit_slots;
    lane->win = VBI_CLAMP(link->queues.at[i].win, fewest, VBI_MAX(lane->credits / 2, fewest));
    lane->held_max = lane->credits - lane->win;
}

int vbi_link_connect(struct vbi_link *link, const struct vbi_link_offer *peer)
{
    if (!is_sound(link, peer))
        return vbi_fail(VB_EPEER, "protocol", "the peer offered queues that make no sense");
    link->peer = *peer;
    link->peer_tag = peer->id << 8;
    link->lane_count = peer->lane_count;
    link->queues.count = VBI_MIN(link->queues.count, link->lane_count);
    int rc = 0;
    for (unsigned i = 0; i < link->lane_count && rc == 0; i++) {
        agree_on_lane(link, i);
        struct vbi_qp_terms terms = {peer->lanes[i].address, peer->psn, link->own.psn,
                                     VBI_MIN(vbi_reads_out(link->device), peer->reads_in),
                                     link->own.reads_in};
        if (link->lanes[i].sq->link && !link->device->iwarp)
            rc = vbi_qp_connect(link->lanes[i].sq->qp, link->device, &link->path, &terms);
    }
    return rc;
}

int vbi_link_send_open(struct vbi_link *link)
{
    uint8_t head[VBI_FRAME_HEAD] = {0};
    vbi_store32(head, link->peer_tag | VBI_OPEN);
    struct ibv_sge sge = {(uintptr_t)head, sizeof head, 0};
    for (unsigned i = 0; i < link->lane_count; i++) {
        struct vbi_sq *sq = link->lanes[i].sq;
        struct ibv_send_wr *bad, wr = {.wr_id = (uintptr_t)sq,
                                       .sg_list = &sge,
                                       .num_sge = 1,
                                       .opcode = IBV_WR_SEND,
                                       .send_flags = IBV_SEND_INLINE};
        int err = ibv_post_send(sq->qp, &wr, &bad);
        if (err)
            return vbi_fail_errno(err, "cannot send the first frame on %s", link->device->name);
    }
    return 0;
}

void vbi_link_offer_write(struct vbi_writer *out, const struct vbi_link_offer *offer)
{
    VBI_PUT(out, offer->domain_id);
    VBI_PUT(out, offer->scratch);
    VBI_PUT(out, offer->max_message);
    VBI_PUT(out, offer->id);
    VBI_PUT(out, offer->psn);
    VBI_PUT(out, offer->scratch_rkey);
    VBI_PUT(out, offer->window);
    VBI_PUT(out, offer->card);
    VBI_PUT(out, offer->card_count);
    VBI_PUT(out, offer->reads_in);
    VBI_PUT(out, offer->has_atomics);
    VBI_PUT(out, offer->credit_slots);
    VBI_PUT(out, offer->lane_count);
    for (unsigned i = 0; i < offer->lane_count; i++) {
        VBI_PUT(out, offer->lanes[i].address);
        VBI_PUT(out, offer->lanes[i].size);
        VBI_PUT(out, offer->lanes[i].credits);
    }
}

void vbi_link_offer_read(struct vbi_reader *in, struct vbi_link_offer *offer)
{
    VBI_GET(in, offer->domain_id);
    VBI_GET(in, offer->scratch);
    VBI_GET(in, offer->max_message);
    VBI_GET(in, offer->id);
    VBI_GET(in, offer->psn);
    VBI_GET(in, offer->scratch_rkey);
    VBI_GET(in, offer->window);
    VBI_GET(in, offer->card);
    VBI_GET(in, offer->card_count);
    VBI_GET(in, offer->reads_in);
    VBI_GET(in, offer->has_atomics);
    VBI_GET(in, offer->credit_slots);
    VBI_GET(in, offer->lane_count);
    in->bad |= offer->lane_count > VBI_QUEUES_MAX;
    for (unsigned i = 0; i < offer->lane_count && !in->bad; i++) {
        VBI_GET(in, offer->lanes[i].address);
        VBI_GET(in, offer->lanes[i].size);
        VBI_GET(in, offer->lanes[i].credits);
    }
}
