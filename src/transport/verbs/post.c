#include "transport/verbs/post.h"

#include "transport/verbs/link.h"
#include "transport/verbs/window.h"

enum {
    CONFIRM_BYTES = 8
};

void vbi_verbs_ring(struct vbi_iface *iface)
{
    struct vbi_staging *staging = &vbi_verbs_iface(iface)->staging;
    struct vbi_sq *sq = staging->sq;
    if (!sq)
        return;
    staging->wrs[staging->count - 1].next = NULL;
    staging->sq = NULL;
    staging->count = 0;
    if (!sq->base.failure && ibv_post_send(sq->qp, staging->wrs, &staging->refused))
        vbi_sq_fail(sq, IBV_WC_GENERAL_ERR);
}

/* Give the queue's next id to a work request, which waits for the doorbell. */
static VBI_ALWAYS_INLINE struct ibv_send_wr *stage(const struct vbi_lane *lane, bool is_signalled)
{
    struct vbi_sq *sq = vbi_sq_of(lane);
    struct vbi_verbs_iface *iface = sq->iface;
    struct vbi_staging *staging = &iface->staging;
    if (staging->sq != sq || staging->count == VBI_STAGED_MAX)
        vbi_verbs_ring(&iface->base);
    staging->sq = sq;
    struct ibv_send_wr *wr = &staging->wrs[staging->count];
    wr->wr_id = (uintptr_t)sq + (sq->base.posted++ & VBI_WR_ID_MASK);
    wr->next = wr + 1;
    wr->sg_list = staging->sges[staging->count++];
    wr->send_flags = is_signalled ? IBV_SEND_SIGNALED : 0;
    wr->invalidate_rkey = 0;
    wr->qp_type.xrc.remote_srqn = lane->peer_address;
    iface->base.room--;
    iface->signalled += is_signalled;
    sq->signalled += is_signalled;
    sq->to_signal = is_signalled ? sq->signal_every : sq->to_signal - 1;
    return wr;
}

VBI_NEVER_INLINE void vbi_read_back(const struct vbi_lane *lane)
{
    const struct vbi_verbs_link *link = vbi_verbs_link(lane->link);
    const struct vbi_region *scratch = &link->card->scratch;
    struct ibv_send_wr *wr = stage(lane, true);
    wr->opcode = IBV_WR_RDMA_READ;
    wr->num_sge = 1;
    /* Into the second word, since peers may be reading the first. */
    wr->sg_list[0] = (struct ibv_sge){(uintptr_t)scratch->base + CONFIRM_BYTES, CONFIRM_BYTES,
                                      scratch->on[link->base.device->index].lkey};
    wr->wr.rdma.remote_addr = link->peer_scratch;
    wr->wr.rdma.rkey = link->peer_scratch_rkey;
}

void vbi_verbs_confirm(struct vbi_lane *lane)
{
    const struct vbi_sq *sq = vbi_sq_of(lane);
    if (sq->to_signal < sq->signal_every && sq->base.limit) {
        vbi_read_back(lane);
        vbi_verbs_ring(lane->link->iface);
    }
}

void vbi_confirm_idle_queues(struct vbi_verbs_iface *iface)
{
    enum {
        SIGNALS_PER_LOOK = 4,
        LOOKS_MAX = 64
    };
    uint32_t looks = VBI_MIN(iface->early_signals / SIGNALS_PER_LOOK, LOOKS_MAX);
    iface->early_signals %= SIGNALS_PER_LOOK;
    for (; looks && iface->base.room > 0; looks--) {
        struct vbi_verbs_link *link = vbi_next_started_link(iface, &iface->next_idle_link);
        if (!link)
            iface->next_idle_link = 0;
        else if (!vbi_link_uses_xrc(&link->base)) /* A dead peer would break the others' queue. */
            vbi_verbs_confirm(link->base.lanes);
    }
}

static void describe_window(struct ibv_send_wr *wr, const struct vbi_request *request)
{
    const struct vbi_piece *piece = request->pieces;
    wr->num_sge = 0;
    if (request->opcode == VBI_INVALIDATE) {
        wr->invalidate_rkey = request->window->rkey;
        return;
    }
    wr->bind_mw.mw = VBI_OWNER(request->window, struct vbi_mw, base)->mw;
    wr->bind_mw.rkey = request->window->rkey;
    wr->bind_mw.bind_info = (struct ibv_mw_bind_info){
        piece->registration->handle, (uintptr_t)piece->bytes, piece->len,
        request->opcode == VBI_BIND_FOR_READS ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE};
}

static void describe(struct ibv_send_wr *wr, const struct vbi_request *request)
{
    static const enum ibv_wr_opcode opcodes[] = {
        [VBI_SEND] = IBV_WR_SEND,
        [VBI_WRITE] = IBV_WR_RDMA_WRITE,
        [VBI_READ] = IBV_WR_RDMA_READ,
        [VBI_FETCH_ADD] = IBV_WR_ATOMIC_FETCH_AND_ADD,
        [VBI_COMPARE_SWAP] = IBV_WR_ATOMIC_CMP_AND_SWP,
        [VBI_BIND_FOR_READS] = IBV_WR_BIND_MW,
        [VBI_BIND_FOR_WRITES] = IBV_WR_BIND_MW,
        [VBI_INVALIDATE] = IBV_WR_LOCAL_INV,
    };
    wr->opcode = opcodes[request->opcode];
    if (request->opcode >= VBI_BIND_FOR_READS) {
        describe_window(wr, request);
        return;
    }
    wr->num_sge = request->pieces[1].len ? 2 : 1;
    for (int i = 0; i < wr->num_sge; i++) {
        const struct vbi_piece *piece = &request->pieces[i];
        wr->sg_list[i] = (struct ibv_sge){(uintptr_t)piece->bytes, piece->len,
                                          piece->registration ? piece->registration->lkey : 0};
    }
    wr->send_flags |= request->pieces[0].registration ? 0 : IBV_SEND_INLINE;
    if (request->opcode >= VBI_FETCH_ADD) {
        wr->wr.atomic.remote_addr = request->address;
        wr->wr.atomic.compare_add = request->operand;
        wr->wr.atomic.swap = request->desired;
        wr->wr.atomic.rkey = request->rkey;
    } else {
        wr->wr.rdma.remote_addr = request->address;
        wr->wr.rdma.rkey = request->rkey;
    }
}

static inline bool is_signal_due(const struct vbi_sq *sq)
{
    return sq->to_signal <= 0 || sq->iface->base.room < sq->iface->signal_all_below;
}

/* The same, for a request that is then posted. */
static inline bool take_signal(const struct vbi_sq *sq)
{
    bool is_due = is_signal_due(sq);
    sq->iface->early_signals += is_due && sq->to_signal > 0;
    return is_due;
}

/* Of two frames behind one doorbell, the completion of the second confirms both. */
static inline void take_over_signal(struct vbi_staging *staging)
{
    struct vbi_sq *sq = staging->sq;
    struct ibv_send_wr *wr = &staging->wrs[staging->count - 1], *before = wr - 1;
    if (wr->opcode != IBV_WR_SEND || before->opcode != IBV_WR_SEND ||
        !(wr->send_flags & before->send_flags & IBV_SEND_SIGNALED))
        return;
    before->send_flags &= ~IBV_SEND_SIGNALED;
    sq->iface->signalled--;
    sq->signalled--;
}

static VBI_NEVER_INLINE void post_any(struct vbi_lane *lane, const struct vbi_request *request)
{
    bool is_due = request->flags & VBI_SIGNAL || is_signal_due(vbi_sq_of(lane));
    bool reads_back = request->opcode == VBI_FENCE || (is_due && vbi_must_read_back(lane, request));
    if (request->opcode != VBI_FENCE)
        describe(stage(lane, is_due && !reads_back), request);
    if (vbi_sq_of(lane)->iface->staging.count > 1)
        take_over_signal(&vbi_sq_of(lane)->iface->staging);
    if (reads_back)
        vbi_read_back(lane);
    if (!(request->flags & VBI_MORE))
        vbi_verbs_ring(lane->link->iface);
}

/* A request within a batch is never left unconfirmed, so it needs no signal when room is short. */
void vbi_verbs_post(struct vbi_lane *lane, const struct vbi_request *request)
{
    const struct vbi_sq *sq = vbi_sq_of(lane);
    if (!(request->flags & VBI_BATCHED) || sq->to_signal <= 0) {
        post_any(lane, request);
        return;
    }
    const struct vbi_piece *piece = request->pieces;
    struct ibv_send_wr *wr = stage(lane, false);
    wr->opcode = request->opcode == VBI_WRITE ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ;
    wr->num_sge = 1;
    wr->sg_list[0] = (struct ibv_sge){(uintptr_t)piece->bytes, piece->len, 0};
    if (VBI_LIKELY(piece->registration))
        wr->sg_list[0].lkey = piece->registration->lkey;
    else
        wr->send_flags = IBV_SEND_INLINE;
    wr->wr.rdma.remote_addr = request->address;
    wr->wr.rdma.rkey = request->rkey;
}

int vbi_verbs_stage_inline(struct vbi_lane *lane, const void *frame, uint32_t len)
{
    bool is_due = take_signal(vbi_sq_of(lane)), reads_back = is_due && lane->link->device->iwarp;
    struct ibv_send_wr *wr = stage(lane, is_due && !reads_back);
    wr->opcode = IBV_WR_SEND;
    wr->num_sge = 1;
    wr->send_flags |= IBV_SEND_INLINE;
    wr->sg_list[0] = (struct ibv_sge){(uintptr_t)frame, len, 0};
    if (reads_back)
        vbi_read_back(lane);
    return 0;
}

static VBI_ALWAYS_INLINE void post_inline(const struct vbi_lane *lane, struct ibv_send_wr *wr,
                                          const void *frame, uint32_t len)
{
    struct vbi_sq *sq = vbi_sq_of(lane);
    struct vbi_staging *staging = &sq->iface->staging;
    sq->iface->base.room--;
    staging->inline_sge.addr = (uintptr_t)frame;
    staging->inline_sge.length = len;
    wr->wr_id = (uintptr_t)sq + (sq->base.posted++ & VBI_WR_ID_MASK);
    wr->qp_type.xrc.remote_srqn = lane->peer_address;
    if (VBI_UNLIKELY(ibv_post_send(sq->qp, wr, &staging->refused)))
        vbi_sq_fail(sq, IBV_WC_GENERAL_ERR);
}

static VBI_NEVER_INLINE int send_inline_slowly(struct vbi_lane *lane, const void *frame,
                                               uint32_t len)
{
    struct vbi_sq *sq = vbi_sq_of(lane);
    struct vbi_verbs_iface *iface = sq->iface;
    if (iface->staging.sq || lane->link->device->iwarp) {
        vbi_verbs_stage_inline(lane, frame, len);
        vbi_verbs_ring(&iface->base);
        return 0;
    }
    iface->early_signals += sq->to_signal > 0;
    iface->signalled++;
    sq->signalled++;
    sq->to_signal = sq->signal_every;
    post_inline(lane, &iface->staging.signalled_wr, frame, len);
    return 0;
}

int vbi_verbs_send_inline(struct vbi_lane *lane, const void *frame, uint32_t len)
{
    struct vbi_sq *sq = vbi_sq_of(lane);
    if (VBI_UNLIKELY(is_signal_due(sq) || sq->iface->staging.sq))
        return send_inline_slowly(lane, frame, len);
    sq->to_signal--;
    post_inline(lane, &sq->iface->staging.inline_wr, frame, len);
    return 0;
}

static VBI_NEVER_INLINE void write_behind_staged(struct vbi_lane *lane, const void *bytes,
                                                 size_t len, uint32_t rkey, uint64_t address)
{
    post_any(lane, &(struct vbi_request){.opcode = VBI_WRITE,
                                         .flags = VBI_SIGNAL,
                                         .rkey = rkey,
                                         .address = address,
                                         .pieces[0] = {(uint8_t *)bytes, len, NULL}});
}

void vbi_verbs_write_inline(struct vbi_lane *lane, const void *bytes, size_t len, uint32_t rkey,
                            uint64_t address)
{
    struct vbi_sq *sq = vbi_sq_of(lane);
    struct vbi_verbs_iface *iface = sq->iface;
    if (VBI_UNLIKELY(iface->staging.sq)) {
        write_behind_staged(lane, bytes, len, rkey, address);
        return;
    }
    iface->write_sge.addr = (uintptr_t)bytes;
    iface->write_sge.length = len;
    iface->write_wr.wr.rdma.remote_addr = address;
    iface->write_wr.wr.rdma.rkey = rkey;
    iface->write_wr.qp_type.xrc.remote_srqn = lane->peer_address;
    iface->write_wr.wr_id = (uintptr_t)sq + (sq->base.posted++ & VBI_WR_ID_MASK);
    iface->base.room--;
    iface->signalled++;
    sq->signalled++;
    sq->to_signal = sq->signal_every;
    if (VBI_UNLIKELY(ibv_post_send(sq->qp, &iface->write_wr, &iface->staging.refused)))
        vbi_sq_fail(sq, IBV_WC_GENERAL_ERR);
}

int vbi_sq_send_first(struct vbi_sq *sq, const void *frame, uint32_t len)
{
    struct ibv_sge sge = {(uintptr_t)frame, len, 0};
    struct ibv_send_wr *refused, wr = {.wr_id = (uintptr_t)sq,
                                       .sg_list = &sge,
                                       .num_sge = 1,
                                       .opcode = IBV_WR_SEND,
                                       .send_flags = IBV_SEND_INLINE};
    return ibv_post_send(sq->qp, &wr, &refused);
}
