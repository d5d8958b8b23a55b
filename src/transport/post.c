#include "transport/post.h"

enum {
    CONFIRM_BYTES = 8
};

static void ring(struct vbi_sq *sq)
{
    struct ibv_send_wr *first = sq->unrung;
    sq->unrung = NULL;
    vbi_unlist(&sq->unrung_node);
    if (first && !sq->failure)
        vbi_sq_post(sq, first);
}

void vbi_ring_doorbells(struct vbi_engine *engine)
{
    for (struct vbi_sq *sq; (sq = VBI_FIRST(&engine->unrung, struct vbi_sq, unrung_node));)
        ring(sq);
}

void vbi_sq_chain(struct vbi_sq *sq, struct ibv_send_wr *wr)
{
    if (sq->unrung)
        sq->last_unrung->next = wr;
    else
        sq->unrung = wr;
    sq->last_unrung = wr;
    if (sq->engine->holds_doorbell)
        vbi_append_once(&sq->engine->unrung, &sq->unrung_node);
    else
        vbi_ring_doorbells(sq->engine), ring(sq);
}

static void enter_signalled(struct vbi_lane *lane, struct vbi_work *work)
{
    work->wr.send_flags |= IBV_SEND_SIGNALED;
    lane->sq->unsignalled = 0;
    lane->sq->engine->works_signalled++;
    vbi_lane_enter(lane, work);
}

void vbi_lane_confirm(struct vbi_lane *lane)
{
    struct vbi_sq *sq = lane->sq;
    if (sq->unsignalled && sq->limit)
        vbi_lane_read_back(lane, NULL, &sq->ownerless);
}

void vbi_lane_read_back(struct vbi_lane *lane, struct vbi_conn *conn, uint32_t *open)
{
    struct vbi_sq *sq = lane->sq;
    struct vbi_work *work = vbi_work_take(sq->engine);
    if (!work) {
        vbi_sq_fail(sq, IBV_WC_GENERAL_ERR, VBI_SQ_ALIGN);
        return;
    }
    const struct vbi_link *link = lane->link;
    const struct vbi_region *scratch = &link->station->scratch;
    work->kind = VBI_WORK_CONFIRM;
    work->conn = conn;
    work->open = open;
    ++*open;
    /* Into the second word, since peers may be reading the first. */
    work->sge = (struct ibv_sge){(uintptr_t)scratch->base + CONFIRM_BYTES, CONFIRM_BYTES,
                                 scratch->mrs[link->device->index]->lkey};
    work->wr.opcode = IBV_WR_RDMA_READ;
    work->wr.send_flags = 0;
    work->wr.wr.rdma.remote_addr = link->peer.scratch;
    work->wr.wr.rdma.rkey = link->peer.scratch_rkey;
    enter_signalled(lane, work);
}

/*
 * A card acknowledges a write before it is in memory, so a message through another card could
 * overtake it. A read through the same card is answered only once the write is placed.
 */
static bool needs_read_back(const struct vbi_link *link, const struct vbi_work *work)
{
    if (link->device->iwarp)
        return work->kind != VBI_WORK_GET;
    return work->kind == VBI_WORK_PUT && !link->is_main && link->peer.card_count > 1;
}

void vbi_lane_post_signalled(struct vbi_lane *lane, struct vbi_work *work)
{
    if (!needs_read_back(lane->link, work)) {
        enter_signalled(lane, work);
        return;
    }
    lane->sq->unsignalled = 1;
    vbi_lane_enter(lane, work);
    vbi_lane_confirm(lane);
}
