#include "transport/verbs/link_teardown.h"

#include "transport/verbs/qp.h"
#include "transport/verbs/xrc.h"

/* A card flushes a half-received frame shortly after the stop. Destroying its queue pair sooner
 * would lose that buffer of the shared queue. */
#define FLUSH_TIME_NS (20 * VBI_MS)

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
    link->destroy_at = vbi_now() + FLUSH_TIME_NS;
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
            rq->base.repost(&rq->base);
            rq->promised -= link->promised[i];
            rq->returning -= link->promised[i];
            rq->attached--;
        }
        if (base->lanes[i].queue)
            vbi_sq_free(vbi_sq_of(&base->lanes[i]));
    }
    if (link->cq)
        link->cq->free_entries += link->cq_entries;
    iface->links[base->own.id % VBI_LINKS_MAX] = NULL;
    iface->link_count--;
    vbi_unlist(&link->node);
    pthread_mutex_unlock(&iface->setup_lock);
    if (base->owner)
        iface->base.terms.events->closed(base);
    free(link);
}

bool vbi_links_reap(struct vbi_verbs_iface *iface, int64_t now)
{
    struct vbi_list due;
    vbi_list_init(&due);
    for (struct vbi_verbs_link *link;
         (link = VBI_FIRST(&iface->released, struct vbi_verbs_link, released_node)) &&
         link->destroy_at <= now;)
        vbi_move(&due, &link->released_node);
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
