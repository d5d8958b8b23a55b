#include "transport/verbs/chain.h"

#include "transport/verbs/post.h"

/* Give the first @count work requests all that a batch has in common, unless they have it. */
static void prepare_chain(struct vbi_chain *chain, const struct vbi_lane *lane,
                          const struct vbi_request *request, unsigned count)
{
    enum ibv_wr_opcode opcode = request->opcode == VBI_WRITE ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ;
    uint32_t lkey = request->pieces[0].registration->lkey, rkey = request->rkey;
    uint32_t srq = lane->peer_address;
    const struct ibv_send_wr *first = chain->wrs;
    if (first->opcode != opcode || chain->sges->lkey != lkey || first->wr.rdma.rkey != rkey ||
        first->qp_type.xrc.remote_srqn != srq)
        chain->alike = 0;
    for (unsigned i = chain->alike; i < count; i++) {
        struct ibv_send_wr *wr = &chain->wrs[i];
        wr->next = wr + 1;
        wr->sg_list = &chain->sges[i];
        wr->num_sge = 1;
        wr->opcode = opcode;
        wr->wr.rdma.rkey = rkey;
        wr->qp_type.xrc.remote_srqn = srq;
        chain->sges[i].lkey = lkey;
    }
    chain->alike = VBI_MAX(chain->alike, count);
}

/* All get the same @wr_id, since a failure is blamed on the batch as a whole. */
static VBI_NEVER_INLINE void fill_chain(struct vbi_chain *chain, struct vbi_batch *batch,
                                        uint64_t address, uint64_t wr_id)
{
    const struct iovec *part = batch->parts;
    const uint64_t *offset = batch->offsets;
    struct ibv_send_wr *wr = chain->wrs;
    struct ibv_sge *sge = chain->sges;
    int64_t left = batch->len;
#pragma GCC unroll 8
    for (struct ibv_sge *end = sge + batch->count; sge != end; part++, offset++, wr++, sge++) {
        size_t len = part->iov_len;
        if (VBI_UNLIKELY((left -= (int64_t)len) < 0))
            break;
        sge->addr = (uintptr_t)part->iov_base;
        sge->length = len;
        wr->wr_id = wr_id;
        wr->wr.rdma.remote_addr = address + *offset;
    }
    batch->count = sge - chain->sges;
    batch->len -= left < 0 ? left + (int64_t)batch->parts[batch->count].iov_len : left;
}

uint64_t vbi_verbs_post_batch(struct vbi_lane *lane, const struct vbi_request *request,
                              struct vbi_batch *batch)
{
    struct vbi_sq *sq = vbi_sq_of(lane);
    struct vbi_verbs_iface *iface = sq->iface;
    struct vbi_chain *chain = &iface->chain;
    vbi_verbs_ring(&iface->base);
    prepare_chain(chain, lane, request, batch->count);
    fill_chain(chain, batch, request->address, (uintptr_t)sq + (sq->base.posted & VBI_WR_ID_MASK));
    uint64_t last_id = (sq->base.posted += batch->count) - 1;
    bool is_signalled = !vbi_must_read_back(lane, request);
    iface->base.room -= (int32_t)batch->count;
    iface->signalled += is_signalled;
    sq->signalled += is_signalled;
    sq->to_signal = sq->signal_every;

    struct ibv_send_wr *last = &chain->wrs[batch->count - 1];
    last->wr_id = (uintptr_t)sq + (last_id & VBI_WR_ID_MASK);
    last->send_flags = is_signalled ? IBV_SEND_SIGNALED : 0;
    last->next = NULL;
    if (!sq->base.failure && ibv_post_send(sq->qp, chain->wrs, &iface->staging.refused))
        vbi_sq_fail(sq, IBV_WC_GENERAL_ERR);
    last->send_flags = 0;
    last->next = last + 1;
    if (!is_signalled) {
        vbi_read_back(lane);
        vbi_verbs_ring(&iface->base);
    }
    return last_id;
}
