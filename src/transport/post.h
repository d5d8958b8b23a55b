/* Handing works to the card: which of them are signalled, and when the doorbell rings. */
#ifndef VBI_POST_H
#define VBI_POST_H

#include "transport/link.h"

/* Post what VB_MORE held back. */
void vbi_ring_doorbells(struct vbi_engine *engine);

/* See to it that a completion will confirm all that @lane has posted. */
void vbi_lane_confirm(struct vbi_lane *lane);

/* Post a small read, for @conn or for none, that counts in @open. The queue must have room. */
void vbi_lane_read_back(struct vbi_lane *lane, struct vbi_conn *conn, uint32_t *open);

/* The slow halves of the functions below. */
void vbi_sq_chain(struct vbi_sq *sq, struct ibv_send_wr *wr);
void vbi_lane_post_signalled(struct vbi_lane *lane, struct vbi_work *work);

static inline void vbi_sq_post(struct vbi_sq *sq, struct ibv_send_wr *first)
{
    struct ibv_send_wr *bad;
    if (VBI_UNLIKELY(ibv_post_send(sq->qp, first, &bad)))
        vbi_sq_fail(sq, IBV_WC_GENERAL_ERR, VBI_SQ_ALIGN);
}

static VBI_ALWAYS_INLINE void vbi_lane_enter(struct vbi_lane *lane, struct vbi_work *work)
{
    struct vbi_sq *sq = lane->sq;
    struct vbi_engine *engine = sq->engine;
    work->wr.wr_id = (uintptr_t)sq + (sq->posted++ & VBI_POSITION_MASK);
    work->wr.next = NULL;
    work->wr.qp_type.xrc.remote_srqn = lane->peer_address;
    work->next = NULL;
    *sq->end = work;
    sq->end = &work->next;
    engine->works_posted++;
    if (VBI_UNLIKELY(engine->holds_doorbell || !vbi_list_empty(&engine->unrung)))
        vbi_sq_chain(sq, &work->wr);
    else
        vbi_sq_post(sq, &work->wr);
}

/* Post @work, whose opcode, flags and buffers are set. vbi_sq_has_room() must hold. */
static VBI_ALWAYS_INLINE void vbi_lane_post(struct vbi_lane *lane, struct vbi_work *work,
                                            bool signal)
{
    struct vbi_sq *sq = lane->sq;
    lane->link->bytes += work->sge.length;
    if (VBI_UNLIKELY(signal || ++sq->unsignalled >= sq->signal_every ||
                     vbi_engine_signals_all(sq->engine)))
        vbi_lane_post_signalled(lane, work);
    else
        vbi_lane_enter(lane, work);
}

#endif
