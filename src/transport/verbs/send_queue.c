#include "transport/verbs/send_queue.h"

#include "transport/verbs/link.h"
#include "transport/verbs/qp.h"

enum {
    /* So that wr_ids tell two completions in a row apart, even with a batch between them. */
    SIGNAL_EVERY_MAX = VBI_WR_ID_MASK - VBI_BATCH_MAX - 1,

    SPARE_SLOTS = 3,         /* for confirming reads, and iWARP's first frame */
    FIRST_FRAME_INLINE = 16, /* on iWARP every lane sends one */
};

_Static_assert(SIGNAL_EVERY_MAX >= 32, "most frames go unsignalled");
_Static_assert(sizeof(struct vbi_sq) <= VBI_SQ_ALIGN, "one aligned block holds a queue");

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
    return last->wr_id == (uintptr_t)sq + ((sq->base.completed + count - 1) & VBI_WR_ID_MASK) &&
           last->status == IBV_WC_SUCCESS && !sq->base.is_stopped &&
           sq->signalled == sq->base.posted - sq->base.completed;
}

static inline struct vbi_sq *queue_of(const struct ibv_wc *wc)
{
    return (struct vbi_sq *)(uintptr_t)(wc->wr_id & ~(uint64_t)VBI_WR_ID_MASK);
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
        uint32_t earlier = (wcs[i].wr_id - sq->base.completed) & VBI_WR_ID_MASK;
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
    struct vbi_sq *sq = aligned_alloc(VBI_SQ_ALIGN, VBI_SQ_ALIGN);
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
