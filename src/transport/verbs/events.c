#include "transport/verbs/events.h"

#include "transport/verbs/shared_queue.h"

static bool note_failure(struct vbi_health *health)
{
    if (health)
        vbi_health_fail(health);
    return health && !health->card;
}

bool vbi_event_note(const struct ibv_async_event *event)
{
    switch (event->event_type) {
    case IBV_EVENT_CQ_ERR: {
        struct vbi_cq *cq = event->element.cq->cq_context;
        return note_failure(cq ? &cq->health : NULL);
    }
    case IBV_EVENT_SRQ_ERR: {
        struct vbi_rq *rq = event->element.srq->srq_context;
        return note_failure(rq ? &rq->health : NULL);
    }
    case IBV_EVENT_SRQ_LIMIT_REACHED:
        vbi_srq_on_limit(event->element.srq->srq_context);
        return false;
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
        return note_failure(event->element.qp->qp_context);
    case IBV_EVENT_QP_LAST_WQE_REACHED: {
        struct vbi_health *health = event->element.qp->qp_context;
        if (!health || !health->card)
            return false;
        health->has_reached_last_wqe = health->card->raises_last_wqe = true;
        return note_failure(health); /* It is in the error state, if that is not known yet. */
    }
    default:
        return false;
    }
}

static bool has_failed_srq(const struct vbi_rq *rq)
{
    return rq && (rq->health.has_failed || (rq->xrc_cq && rq->xrc_cq->health.has_failed));
}

void vbi_link_check_health(struct vbi_verbs_link *link)
{
    struct vbi_link *base = &link->base;
    bool has_failed = link->receiver_health.has_failed || has_failed_srq(link->empty_queue) ||
                      (link->cq && link->cq->health.has_failed);
    for (struct vbi_lane *lane = base->lanes; lane < base->lanes + base->lane_count; lane++) {
        struct vbi_sq *sq = vbi_sq_of(lane);
        has_failed |= has_failed_srq(vbi_rq_of(lane->buffers));
        /* As a flush, so that a completion can still tell the cause. */
        if (!sq->base.is_stopped && (sq->health.has_failed || sq->cq->health.has_failed))
            vbi_sq_fail(sq, IBV_WC_WR_FLUSH_ERR);
    }
    if (!has_failed || base->has_failed)
        return;
    base->has_failed = true;
    base->iface->terms.events->failed(base->iface->terms.owner, base);
}

static void report_losses(struct vbi_cq_set *set)
{
    for (struct vbi_cq *cq = set->at; cq < set->at + set->count; cq++)
        if (vbi_cq_is_open(cq) && cq->health.has_failed)
            vbi_cq_report_loss(cq);
}

void vbi_events_act(struct vbi_verbs_iface *iface)
{
    report_losses(&iface->sending);
    report_losses(&iface->receiving);
    uint32_t index = 0;
    for (struct vbi_verbs_link *link; (link = vbi_next_started_link(iface, &index));)
        if (!vbi_listed(&link->released_node))
            vbi_link_check_health(link);
}
