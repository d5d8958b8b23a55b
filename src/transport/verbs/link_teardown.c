#include "transport/verbs/link_teardown.h"

#include "transport/verbs/qp.h"
#include "transport/verbs/shared_queue.h"
#include "transport/verbs/xrc.h"

#define FLUSH_TIME_NS (20 * VBI_MS) /* until a released link is looked at, and between looks */
#define PATIENCE_NS (2000 * VBI_MS)

void vbi_verbs_stop(struct vbi_link *link, bool even_shared)
{
    for (struct vbi_lane *lane = link->lanes; lane < link->lanes + VBI_QUEUES_MAX; lane++) {
        if (!lane->queue || (lane->queue->is_shared && !even_shared))
            continue;
        if (lane->queue->is_shared) /* The other links must hear of it. */
            vbi_sq_fail(vbi_sq_of(lane), IBV_WC_WR_FLUSH_ERR);
        vbi_sq_stop(vbi_sq_of(lane));
    }
}

void vbi_verbs_release(struct vbi_link *base)
{
    struct vbi_verbs_link *link = vbi_verbs_link(base);
    for (struct vbi_frame *frame; (frame = link->early);) {
        link->early = frame->next;
        vbi_frame_return(frame);
    }
    for (unsigned i = 0; i < VBI_QUEUES_MAX; i++)
        if (link->promised[i])
            vbi_rq_of(base->lanes[i].buffers)->returning += link->promised[i];
    link->end_id = base->may_block_others ? base->lanes[0].queue->posted : 0;
    link->destroy_at = vbi_now() + FLUSH_TIME_NS;
    link->patience_ends_at = link->destroy_at + PATIENCE_NS;
    vbi_append(&link->card->iface->released, &link->released_node);
}

/* Only XRC goes on serving a stopped link. Whoever shares its receive queue pair has to recover. */
void vbi_verbs_revoke(struct vbi_iface *base, const void *session)
{
    struct vbi_verbs_iface *iface = vbi_verbs_iface(base);
    if (!iface->xrc_file)
        return;
    pthread_mutex_lock(&iface->setup_lock);
    VBI_EACH (link, &iface->all_links, struct vbi_verbs_link, node) {
        if (link->base.session == session && link->xrc_receiver)
            vbi_qp_stop(link->xrc_receiver);
    }
    pthread_mutex_unlock(&iface->setup_lock);
}

/* Leaves in each lane only the send queues that are now this link's to free. */
static void destroy_queue_pairs(struct vbi_verbs_link *link)
{
    struct vbi_link *base = &link->base;
    if (vbi_link_uses_xrc(base))
        vbi_xrc_detach(link);
    for (unsigned i = 0; i < VBI_QUEUES_MAX; i++)
        if (base->lanes[i].queue)
            vbi_sq_destroy_qp(vbi_sq_of(&base->lanes[i]));
}

static void free_link(struct vbi_verbs_link *link)
{
    struct vbi_verbs_iface *iface = link->card->iface;
    struct vbi_link *base = &link->base;
    pthread_mutex_lock(&iface->setup_lock);
    for (unsigned i = 0; i < VBI_QUEUES_MAX; i++) {
        struct vbi_rq *rq = vbi_rq_of(base->lanes[i].buffers);
        if (rq && rq->spec.kind == 'P') {
            vbi_rq_close(rq);
        } else if (rq) {
            vbi_srq_leave(rq, link->promised[i]);
        }
        if (base->lanes[i].queue)
            vbi_sq_free(vbi_sq_of(&base->lanes[i]));
    }
    if (link->empty_queue)
        vbi_srq_leave(link->empty_queue, 0);
    if (link->cq && link->has_reserved_cq)
        vbi_cq_release(link->cq, link->cq_entries);
    iface->links[base->own.id % VBI_LINKS_MAX] = NULL;
    iface->link_count--;
    vbi_unlist(&link->node);
    pthread_mutex_unlock(&iface->setup_lock);
    if (base->owner)
        iface->base.terms.events->closed(base);
    free(link);
}

/*
 * A stopped queue pair may still hold a buffer of its SRQ, for a frame that had half arrived.
 * Destroying it before IBV_EVENT_QP_LAST_WQE_REACHED would lose that buffer. An XRC receive queue
 * pair cannot be stopped first, since other processes may hold it.
 */
static bool awaits_last_wqe(const struct vbi_verbs_link *link)
{
    const struct vbi_card *card = link->card;
    const struct vbi_link *base = &link->base;
    /* rxe and siw never raise it, and nor does a card that has gone. */
    bool will_come = card->raises_last_wqe || !(card->omits_last_wqe || base->device->iwarp);
    if (!will_come || base->device->has_failed || !link->is_connected || vbi_link_uses_xrc(base))
        return false;
    for (const struct vbi_lane *lane = base->lanes; lane < base->lanes + base->lane_count; lane++)
        if (lane->buffers && vbi_rq_of(lane->buffers)->srq &&
            !vbi_sq_of(lane)->health.has_reached_last_wqe)
            return true;
    return false;
}

static bool blocks_others(const struct vbi_verbs_link *link)
{
    const struct vbi_send_queue *queue = link->base.lanes[0].queue;
    return link->end_id && queue->limit && queue->completed < link->end_id;
}

/* Whether a link that is due must stay for a further look. */
static bool must_stay(struct vbi_verbs_link *link, int64_t now)
{
    if (blocks_others(link))
        vbi_cq_drain(vbi_sq_of(link->base.lanes)->cq);
    bool is_blocking = blocks_others(link), is_unflushed = awaits_last_wqe(link);
    if (now < link->patience_ends_at)
        return is_blocking || is_unflushed;
    link->card->omits_last_wqe |= is_unflushed;
    if (is_blocking && now != VBI_NEVER)
        vbi_verbs_stop(&link->base, true);
    return false;
}

bool vbi_links_reap(struct vbi_verbs_iface *iface, int64_t now)
{
    struct vbi_list due;
    vbi_list_init(&due);
    for (struct vbi_verbs_link *link;
         (link = VBI_FIRST(&iface->released, struct vbi_verbs_link, released_node)) &&
         link->destroy_at <= now;) {
        bool stays = must_stay(link, now);
        if (stays)
            link->destroy_at = now + FLUSH_TIME_NS;
        vbi_move(stays ? &iface->released : &due, &link->released_node);
    }
    if (vbi_list_empty(&due))
        return false;

    /* Drain before and after: some cards drop a destroyed QP's completions, and others do not. */
    vbi_cqs_drain(iface, false);
    VBI_EACH (link, &due, struct vbi_verbs_link, released_node)
        destroy_queue_pairs(link);
    vbi_cqs_drain(iface, false);
    for (struct vbi_verbs_link *link;
         (link = VBI_TAKE(&due, struct vbi_verbs_link, released_node));)
        free_link(link);
    return true;
}
