#include "transport/verbs/receive.h"

#include "base/copy.h"
#include "transport/verbs/events.h"

static inline void deliver(struct vbi_verbs_link *link, struct vbi_frame *frame, uint32_t qpn)
{
    const struct vbi_iface_terms *terms = &link->base.iface->terms;
    struct vbi_lane *lane = link->lane_of[vbi_rq_of(frame->buffers)->index];
    bool is_genuine = lane && lane->buffers == frame->buffers && lane->address == qpn;
    if (VBI_LIKELY(is_genuine && frame->len >= VBI_FRAME_HEAD)) {
        terms->events->received(lane, frame);
        return;
    }
    vbi_frame_return(frame);
    if (!is_genuine || !link->awaits_first_frame || lane->queue->failure || lane->queue->is_stopped)
        return;
    lane->buffers->repost(lane->buffers);
    lane->queue->limit = vbi_sq_of(lane)->depth;
    terms->events->completed(terms->owner, lane->link, lane->queue);
}

static VBI_NEVER_INLINE void complete_any(struct vbi_verbs_iface *iface, const struct ibv_wc *wc)
{
    struct vbi_receive *receive = (struct vbi_receive *)(uintptr_t)wc->wr_id;
    struct vbi_frame *frame = &receive->frame;
    const struct vbi_rq *rq = vbi_rq_of(frame->buffers);
    if (VBI_UNLIKELY(wc->status != IBV_WC_SUCCESS && rq->sq)) {
        if (!rq->sq->base.is_stopped)
            vbi_sq_fail(rq->sq, wc->status);
        return;
    }
    frame->buffers->held++;
    frame->len = wc->byte_len;
    bool has_id = wc->status == IBV_WC_SUCCESS && frame->len >= VBI_FIRST_FRAME_BYTES;
    uint32_t id = has_id ? vbi_load32(frame->bytes) >> 8 : 0;
    struct vbi_verbs_link *link =
        atomic_load_explicit(&iface->links[id % VBI_LINKS_MAX], memory_order_acquire);
    bool is_known = has_id && link && link->base.own.id == id;
    if (VBI_LIKELY(is_known && link->base.owner)) {
        deliver(link, frame, wc->qp_num);
    } else if (is_known && !vbi_listed(&link->released_node) &&
               (!rq->sq || rq->sq->link == &link->base)) {
        receive->qpn = wc->qp_num;
        frame->next = NULL;
        *link->early_end = frame;
        link->early_end = &frame->next;
    } else {
        vbi_frame_return(frame);
    }
}

/* As complete_any(), which has every case but the usual one. */
static VBI_ALWAYS_INLINE void complete_one(struct vbi_verbs_iface *iface, const struct ibv_wc *wc)
{
    struct vbi_frame *frame = &((struct vbi_receive *)(uintptr_t)wc->wr_id)->frame;
    struct vbi_verbs_link *link = NULL;
    uint32_t id = 0;
    if (VBI_LIKELY(wc->status == IBV_WC_SUCCESS && wc->byte_len >= VBI_FRAME_HEAD)) {
        id = vbi_load32(frame->bytes) >> 8;
        link = atomic_load_explicit(&iface->links[id % VBI_LINKS_MAX], memory_order_acquire);
    }
    if (VBI_UNLIKELY(!link || link->base.own.id != id || !link->base.owner ||
                     link->base.lanes[0].buffers != frame->buffers ||
                     link->base.lanes[0].address != wc->qp_num)) {
        complete_any(iface, wc);
        return;
    }
    frame->buffers->held++;
    frame->len = wc->byte_len;
    iface->base.terms.events->received(link->base.lanes, frame);
}

/* Nothing tells whose buffers those were, so the SRQs that complete here are given up too. */
static VBI_COLD void lose_completions(const struct vbi_cq *cq)
{
    const struct vbi_verbs_iface *iface = cq->card->iface;
    uint32_t index = 0;
    for (struct vbi_verbs_link *link; (link = vbi_next_started_link(iface, &index));) {
        bool is_affected = false;
        for (unsigned i = 0; i < link->base.lane_count; i++) {
            struct vbi_rq *rq = vbi_rq_of(link->base.lanes[i].buffers);
            if (!rq || (rq->xrc_cq ? rq->xrc_cq : link->cq) != cq)
                continue;
            is_affected = true;
            if (rq->srq)
                vbi_health_fail(&rq->health);
        }
        if (is_affected)
            iface->base.terms.events->poll_failed(&link->base, false);
    }
}

void vbi_receives_complete(struct vbi_cq *cq, const struct ibv_wc *wcs, int count)
{
    struct vbi_verbs_iface *iface = cq->card->iface;
    if (VBI_UNLIKELY(count < 0))
        lose_completions(cq);
    for (int i = 0; i < count; i++)
        complete_one(iface, &wcs[i]);
}

int vbi_receives_poll(struct vbi_verbs_iface *iface, struct vbi_cq *cq)
{
    struct ibv_wc wcs[VBI_POLL_BATCH];
    int count = ibv_poll_cq(cq->cq, VBI_POLL_BATCH, wcs);
    if (VBI_UNLIKELY(count < 0))
        vbi_cq_report_loss(cq);
    if (count <= 0)
        return 0;
    for (const struct ibv_wc *wc = wcs; wc != wcs + count; wc++)
        complete_one(iface, wc);
    return count;
}

void vbi_verbs_start(struct vbi_link *base, uint32_t peer_origin)
{
    struct vbi_verbs_link *link = vbi_verbs_link(base);
    for (struct vbi_lane *lane = base->lanes; lane < base->lanes + base->lane_count; lane++) {
        if (peer_origin && link->xrc_receiver)
            lane->address = peer_origin;
        if (link->awaits_first_frame)
            lane->queue->limit = 0;
    }
    vbi_link_check_health(link);
    for (struct vbi_frame *frame; (frame = link->early);) {
        link->early = frame->next;
        deliver(link, frame, VBI_OWNER(frame, struct vbi_receive, frame)->qpn);
    }
}

static VBI_NEVER_INLINE int64_t receive_other(const struct vbi_verbs_link *link, int count)
{
    const struct vbi_verbs_iface *iface = vbi_verbs_iface(link->base.iface);
    if (!count)
        return iface->signalled ||
                       atomic_load_explicit(&iface->receiving.count, memory_order_relaxed) > 1
                   ? VBI_GOT_NOTHING_HERE
                   : VBI_GOT_NOTHING;
    if (count < 0)
        vbi_cq_report_loss(link->cq);
    else
        vbi_receives_complete(link->cq, &link->polled, count);
    return VBI_GOT_OTHER;
}

/* Not inlined, so that the usual case makes no call and saves no registers. */
static VBI_NEVER_INLINE int64_t copy_and_repost(const struct vbi_receive *receive, void *body,
                                                size_t len)
{
    struct vbi_buffers *buffers = receive->frame.buffers;
    vbi_copy(body, receive->frame.bytes + VBI_FRAME_HEAD, len);
    if (buffers->idle_count >= buffers->batch)
        buffers->repost(buffers);
    return (int64_t)len;
}

int64_t vbi_verbs_receive(struct vbi_lane *lane, const struct vbi_expected_frame *expected)
{
    struct vbi_verbs_link *link = VBI_OWNER(lane, struct vbi_verbs_link, base.lanes[0]);
    const struct ibv_wc *wc = &link->polled;
    int count = ibv_poll_cq(link->cq->cq, 1, &link->polled);
    if (count <= 0)
        return receive_other(link, count);
    struct vbi_receive *receive = (struct vbi_receive *)(uintptr_t)wc->wr_id;
    struct vbi_rq *rq = vbi_rq_of(receive->frame.buffers);
    uint64_t len = wc->byte_len - (uint64_t)VBI_FRAME_HEAD;
    if (VBI_UNLIKELY(wc->status != IBV_WC_SUCCESS || len > expected->capacity ||
                     &rq->base != lane->buffers || lane->address != wc->qp_num ||
                     vbi_load64(receive->frame.bytes) != expected->head))
        return receive_other(link, 1);
    rq->last_idle->next = &receive->wr;
    rq->last_idle = &receive->wr;
    if (VBI_UNLIKELY(++rq->base.idle_count >= rq->base.batch || !vbi_is_short(len)))
        return copy_and_repost(receive, expected->body, len);
    vbi_copy(expected->body, receive->frame.bytes + VBI_FRAME_HEAD, len);
    return (int64_t)len;
}
