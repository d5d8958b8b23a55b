#include "transport/verbs/send_queue.h"

#include "transport/verbs/link.h"
#include "transport/verbs/qp.h"
#include "transport/verbs/window.h"

enum {
    /* A wr_id is the queue's address plus the low bits of the request's id. */
    SQ_ALIGN = 256,
    ID_MASK = SQ_ALIGN - 1,
    /* So that those bits tell two completions in a row apart, even with a batch between them. */
    SIGNAL_EVERY_MAX = ID_MASK - VBI_BATCH_MAX - 1,

    SPARE_SLOTS = 3, /* for confirming reads, and iWARP's first frame */
    CONFIRM_BYTES = 8,
    FIRST_FRAME_INLINE = 16, /* on iWARP every lane sends one */
};

_Static_assert(SIGNAL_EVERY_MAX >= 32, "most frames go unsignalled");
_Static_assert(sizeof(struct vbi_sq) <= SQ_ALIGN, "one aligned block holds a queue");

void vbi_sending_init(struct vbi_verbs_iface *iface)
{
    vbi_rings_init(&iface->rings, vbi_memlock_room());
    /* The CQ of each card must hold them all. */
    unsigned cards = vbi_domain_cards_in_use(iface->domain);
    iface->base.room = iface->rings.is_roomy ? 8192 : cards <= 4 ? 2048 : cards <= 8 ? 1024 : 512;
    /* Unsignalled requests stay until their queue is used again, so idle peers may hold half. */
    iface->signal_all_below = iface->base.room / 2;
    iface->staging.inline_wr = (struct ibv_send_wr){.sg_list = &iface->staging.inline_sge,
                                                    .num_sge = 1,
                                                    .opcode = IBV_WR_SEND,
                                                    .send_flags = IBV_SEND_INLINE};
    iface->staging.signalled_wr = iface->staging.inline_wr;
    iface->staging.signalled_wr.send_flags |= IBV_SEND_SIGNALED;
    iface->write_wr = (struct ibv_send_wr){.sg_list = &iface->write_sge,
                                           .num_sge = 1,
                                           .opcode = IBV_WR_RDMA_WRITE,
                                           .send_flags = IBV_SEND_INLINE | IBV_SEND_SIGNALED};
}

static void fail(struct vbi_sq *sq, enum ibv_wc_status status, uint64_t id)
{
    struct vbi_send_queue *queue = &sq->base;
    bool is_first = !queue->failure;
    bool is_local = status == IBV_WC_LOC_PROT_ERR || status == IBV_WC_LOC_LEN_ERR ||
                    status == IBV_WC_LOC_QP_OP_ERR;
    /* A flushed receive may be polled before the send completion that says why. */
    if (is_first || (sq->is_only_flushed && status != IBV_WC_WR_FLUSH_ERR)) {
        queue->failure = status == IBV_WC_REM_ACCESS_ERR ? VBI_ACCESS_REFUSED
                         : is_local                      ? VBI_REQUEST_REFUSED
                                                         : VBI_PATH_FAILED;
        queue->failed_id = id;
        queue->failure_text = ibv_wc_status_str(status);
        sq->is_only_flushed = status == IBV_WC_WR_FLUSH_ERR;
        sq->cq->card->refuses_binds |= status == IBV_WC_MW_BIND_ERR;
    }
    if (!is_first)
        return;
    queue->limit = 0;
    if (queue->is_shared)
        vbi_sq_withdraw(sq);
    sq->iface->base.terms.events->failed(sq->iface->base.terms.owner, sq->link);
}

void vbi_sq_fail(struct vbi_sq *sq, enum ibv_wc_status status)
{
    fail(sq, status, 0);
}

void vbi_sq_withdraw(struct vbi_sq *sq)
{
    pthread_mutex_lock(&sq->iface->setup_lock);
    vbi_unlist(&sq->xrc_node);
    pthread_mutex_unlock(&sq->iface->setup_lock);
}

static VBI_COLD void lose_completions(const struct vbi_cq *cq)
{
    const struct vbi_verbs_iface *iface = cq->card->iface;
    uint32_t index = 0;
    for (struct vbi_verbs_link *link; (link = vbi_next_started_link(iface, &index));) {
        bool is_affected = false;
        for (const struct vbi_lane *lane = link->base.lanes;
             lane < link->base.lanes + link->base.lane_count; lane++)
            is_affected |= lane->queue && vbi_sq_of(lane)->cq == cq;
        if (is_affected)
            iface->base.terms.events->poll_failed(&link->base, true);
    }
}

/*
 * Whether @wcs are all successes of one queue, as after a stream of puts. A queue's completions are
 * in order, and no success follows a failure. So if each request has one, the ends tell.
 */
static inline bool is_one_run(const struct vbi_sq *sq, const struct ibv_wc *wcs, int count)
{
    const struct ibv_wc *last = &wcs[count - 1];
    return last->wr_id == (uintptr_t)sq + ((sq->base.completed + count - 1) & ID_MASK) &&
           last->status == IBV_WC_SUCCESS && !sq->base.is_stopped &&
           sq->signalled == sq->base.posted - sq->base.completed;
}

static inline struct vbi_sq *queue_of(const struct ibv_wc *wc)
{
    return (struct vbi_sq *)(uintptr_t)(wc->wr_id & ~(uint64_t)ID_MASK);
}

static void complete(struct vbi_cq *cq, const struct ibv_wc *wcs, int count)
{
    struct vbi_verbs_iface *iface = cq->card->iface;
    const struct vbi_iface_terms *terms = &iface->base.terms;
    if (VBI_UNLIKELY(count < 0))
        lose_completions(cq);
    if (count > 1 && is_one_run(queue_of(wcs), wcs, count)) {
        struct vbi_sq *sq = queue_of(wcs);
        sq->base.completed += count;
        iface->base.room += count;
        iface->signalled -= count;
        sq->signalled -= count;
        terms->events->completed(terms->owner, sq->link, &sq->base);
        return;
    }
    for (int i = 0; i < count; i++) {
        struct vbi_sq *sq = queue_of(&wcs[i]);
        uint32_t earlier = (wcs[i].wr_id - sq->base.completed) & ID_MASK;
        if (VBI_UNLIKELY(wcs[i].status != IBV_WC_SUCCESS)) {
            if (!sq->base.is_stopped)
                fail(sq, wcs[i].status, sq->base.completed + earlier);
            continue;
        }
        sq->base.completed += earlier + 1;
        if (VBI_LIKELY(!sq->base.is_stopped)) {
            iface->base.room += (int32_t)earlier + 1;
            iface->signalled--;
            sq->signalled--;
        }
        terms->events->completed(terms->owner, sq->link, &sq->base);
    }
}

/*
 * siw's provider takes a ring at offset 0x90000 of its context for a failure, and would meet that
 * offset again on every retry. So the first ring is made long enough to lie across it.
 */
int vbi_sq_reserve_cq(struct vbi_card *card, struct vbi_cq **cq)
{
    enum {
        SPARE_ENTRIES = 512, /* for confirming reads */
        SIW_VENDOR = 0x626d74,
        SIW_ENTRIES = 32768 /* of 32 bytes */
    };
    struct vbi_verbs_iface *iface = card->iface;
    uint32_t room = 2 * iface->signal_all_below, shared = room + VBI_MIN(room / 4, SPARE_ENTRIES);
    /* Cards add one entry, and round up to a power of two. */
    uint32_t total = card->device->limits.vendor_id == SIW_VENDOR ? SIW_ENTRIES : 2 * room - 1;
    return vbi_cq_reserve(card, &iface->sending, complete, VBI_OWN_ENTRIES, total - shared, shared,
                          cq);
}

int vbi_sq_create(struct vbi_card *card, struct ibv_qp_init_attr_ex *attr, enum vbi_ring_use use,
                  struct vbi_sq **out)
{
    struct vbi_verbs_iface *iface = card->iface;
    bool is_shared = attr->qp_type == IBV_QPT_XRC_SEND;
    struct vbi_ring ring = vbi_ring_choose(&iface->rings, use, is_shared);
    uint32_t depth = VBI_MIN(ring.depth, (uint32_t)card->device->limits.max_qp_wr);
    struct vbi_cq *cq;
    VBI_TRY(vbi_sq_reserve_cq(card, &cq));
    attr->comp_mask = IBV_QP_INIT_ATTR_PD;
    attr->pd = card->device->pd;
    attr->send_cq = cq->cq;
    attr->recv_cq = attr->recv_cq || is_shared ? attr->recv_cq : cq->cq;
    attr->cap.max_send_wr = depth;
    attr->cap.max_send_sge = 2;
    attr->cap.max_inline_data =
        VBI_MAX(ring.inline_bytes, card->device->base.iwarp ? FIRST_FRAME_INLINE : 0);
    bool has_inline = attr->cap.max_inline_data;
    struct ibv_qp *qp;
    struct vbi_sq *sq = aligned_alloc(SQ_ALIGN, SQ_ALIGN);
    attr->qp_context = sq ? &sq->health : NULL;
    int rc = sq ? vbi_qp_create(&card->device->base, attr, &qp) : vbi_no_memory();
    if (rc < 0) {
        vbi_cq_release(cq, VBI_OWN_ENTRIES);
        free(sq);
        return rc;
    }
    int32_t signal_every = VBI_MIN((int32_t)depth / 2, SIGNAL_EVERY_MAX);
    uint64_t first_id = ++iface->last_queue << VBI_QUEUE_ID_SHIFT;
    *sq = (struct vbi_sq){
        .base = {first_id, first_id, depth - SPARE_SLOTS, is_shared, .end = &sq->base.oldest},
        .qp = qp,
        .iface = iface,
        .to_signal = signal_every,
        .signal_every = signal_every,
        .depth = depth - SPARE_SLOTS,
        .max_inline = has_inline ? VBI_MIN(attr->cap.max_inline_data, VBI_INLINE_MAX) : 0,
        .cq = cq,
        .health = {.card = card},
        .ring_bytes = ring.extra_bytes};
    iface->rings.left -= sq->ring_bytes;
    *out = sq;
    return 0;
}

void vbi_sq_stop(struct vbi_sq *sq)
{
    if (sq->base.is_stopped)
        return;
    struct vbi_verbs_iface *iface = sq->iface;
    sq->health.has_failed = true; /* So the events that follow are no news. */
    vbi_qp_stop(sq->qp);
    sq->base.is_stopped = true;
    sq->base.limit = 0;
    /* Their completions, flushed or not, may fill the completion queue until vbi_sq_free(). */
    sq->abandoned = (int32_t)(sq->base.posted - sq->base.completed);
    iface->signalled -= sq->signalled;
    if (iface->staging.sq == sq) {
        iface->staging.sq = NULL;
        iface->staging.count = 0;
    }
}

void vbi_sq_destroy_qp(struct vbi_sq *sq)
{
    if (sq->qp)
        ibv_destroy_qp(sq->qp);
    sq->qp = NULL;
}

void vbi_sq_free(struct vbi_sq *sq)
{
    if (sq->abandoned) /* The private thread frees only queues that were never used. */
        sq->iface->base.room += sq->abandoned;
    vbi_cq_release(sq->cq, VBI_OWN_ENTRIES);
    sq->iface->rings.left += sq->ring_bytes;
    free(sq);
}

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
    wr->wr_id = (uintptr_t)sq + (sq->base.posted++ & ID_MASK);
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

/* A read is answered only once the writes before it are in memory. */
static VBI_NEVER_INLINE void read_back(const struct vbi_lane *lane)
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
        read_back(lane);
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

/* Whether the completion of @request itself would prove too little. */
static inline bool must_read_back(const struct vbi_lane *lane, const struct vbi_request *request)
{
    return request->flags & VBI_PLACE || (lane->link->device->iwarp && request->opcode != VBI_READ);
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
    bool reads_back = request->opcode == VBI_FENCE || (is_due && must_read_back(lane, request));
    if (request->opcode != VBI_FENCE)
        describe(stage(lane, is_due && !reads_back), request);
    if (vbi_sq_of(lane)->iface->staging.count > 1)
        take_over_signal(&vbi_sq_of(lane)->iface->staging);
    if (reads_back)
        read_back(lane);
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
        read_back(lane);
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
    wr->wr_id = (uintptr_t)sq + (sq->base.posted++ & ID_MASK);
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
    iface->write_wr.wr_id = (uintptr_t)sq + (sq->base.posted++ & ID_MASK);
    iface->base.room--;
    iface->signalled++;
    sq->signalled++;
    sq->to_signal = sq->signal_every;
    if (VBI_UNLIKELY(ibv_post_send(sq->qp, &iface->write_wr, &iface->staging.refused)))
        vbi_sq_fail(sq, IBV_WC_GENERAL_ERR);
}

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
    fill_chain(chain, batch, request->address, (uintptr_t)sq + (sq->base.posted & ID_MASK));
    uint64_t last_id = (sq->base.posted += batch->count) - 1;
    bool is_signalled = !must_read_back(lane, request);
    iface->base.room -= (int32_t)batch->count;
    iface->signalled += is_signalled;
    sq->signalled += is_signalled;
    sq->to_signal = sq->signal_every;

    struct ibv_send_wr *last = &chain->wrs[batch->count - 1];
    last->wr_id = (uintptr_t)sq + (last_id & ID_MASK);
    last->send_flags = is_signalled ? IBV_SEND_SIGNALED : 0;
    last->next = NULL;
    if (!sq->base.failure && ibv_post_send(sq->qp, chain->wrs, &iface->staging.refused))
        vbi_sq_fail(sq, IBV_WC_GENERAL_ERR);
    last->send_flags = 0;
    last->next = last + 1;
    if (!is_signalled) {
        read_back(lane);
        vbi_verbs_ring(&iface->base);
    }
    return last_id;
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
