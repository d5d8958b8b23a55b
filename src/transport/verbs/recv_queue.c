#include "transport/verbs/recv_queue.h"

#include "base/log.h"

enum {
    CACHE_LINE = 64,
    BATCH_MAX = 32,
    GROWTH = 8,
    CREDITS_MIN = 4,
    FIRST_PRIVATE_ENTRIES = 1024,
};

struct vbi_chunk {
    struct vbi_chunk *next;
    struct vbi_region region;
    uint64_t receives[];
};

static size_t stride_of(const struct vbi_queue_spec *spec)
{
    return VBI_ROUND_UP((size_t)spec->size + VBI_FRAME_HEAD, CACHE_LINE);
}

static bool promises_buffers(const struct vbi_queue_spec *spec, const struct vbi_card *card)
{
    return spec->kind == 'X' || card->device->base.iwarp;
}

/* The most buffers that a shared queue will ever have. */
static uint32_t capacity_of(const struct vbi_queue_spec *spec, const struct vbi_card *card)
{
    if (!promises_buffers(spec, card))
        return spec->num;
    uint32_t room = VBI_CLAMP(GROWTH * spec->num, 1024, 8192);
    return VBI_MAX(spec->num, VBI_MIN(room, (uint32_t)card->device->limits.max_srq_wr));
}

void vbi_rq_specs(const struct vbi_verbs_iface *iface, const struct vbi_device *device, bool xrc,
                  struct vbi_queues *queues)
{
    bool has_srq = device->capabilities & VB_CAN_SRQ;
    if (iface->queues_are_default && (device->iwarp || !has_srq)) {
        vbi_queues_default_private(queues, vbi_memlock_room());
        return;
    }
    *queues = iface->queues;
    for (struct vbi_queue_spec *queue = queues->at; queue < queues->at + queues->count; queue++) {
        if (queue->kind == 'X' && !xrc)
            queue->kind = 'S';
        if (queue->kind == 'S' && !has_srq)
            vbi_queue_make_private(queue);
    }
}

int vbi_rq_reserve_cq(struct vbi_card *card, vbi_cq_handler *handle, uint32_t entries,
                      struct vbi_cq **cq)
{
    /* Any of a shared queue's buffers may complete on any completion queue of the card. */
    bool has_xrc = card->device->base.capabilities & VB_CAN_XRC;
    uint32_t shared = 0;
    for (int xrc = 0; xrc <= has_xrc; xrc++) {
        struct vbi_queues queues;
        vbi_rq_specs(card->iface, &card->device->base, xrc, &queues);
        for (unsigned i = 0; i < queues.count; i++)
            if (queues.at[i].kind == (xrc ? 'X' : 'S'))
                shared += capacity_of(&queues.at[i], card);
    }
    return vbi_cq_reserve(card, &card->iface->receiving, handle, entries, FIRST_PRIVATE_ENTRIES,
                          shared, cq);
}

/* Returns 0 or an errno value. Those that the card refuses stay idle. */
static int post_idle(struct vbi_rq *rq)
{
    for (struct vbi_frame *frame = rq->base.idle; frame; frame = frame->next) {
        struct ibv_recv_wr *wr = &VBI_OWNER(frame, struct vbi_receive, frame)->wr;
        wr->next = rq->idle;
        rq->idle = wr;
    }
    struct ibv_recv_wr *refused = NULL;
    int err = !rq->idle ? 0
              : rq->srq ? ibv_post_srq_recv(rq->srq, rq->idle, &refused)
                        : ibv_post_recv(rq->sq->qp, rq->idle, &refused);
    rq->idle = err ? refused : NULL;
    rq->base.idle = NULL;
    rq->base.idle_count = 0;
    return err;
}

static void free_if_unused(struct vbi_buffers *buffers)
{
    struct vbi_rq *rq = vbi_rq_of(buffers);
    if (buffers->held)
        return;
    for (struct vbi_chunk *chunk; (chunk = rq->chunks);) {
        rq->chunks = chunk->next;
        vbi_region_free(&chunk->region);
        free(chunk);
    }
    free(rq);
}

static void repost(struct vbi_buffers *buffers)
{
    struct vbi_rq *rq = vbi_rq_of(buffers);
    int err = rq->srq || (rq->sq && !rq->sq->base.is_stopped) ? post_idle(rq) : 0;
    if (err)
        vbi_log("cannot repost receive buffers on %s (errno %d)", rq->card->device->base.name, err);
    if (err && rq->sq)
        vbi_sq_fail(rq->sq, IBV_WC_GENERAL_ERR);
}

static int add_buffers(struct vbi_rq *rq, uint32_t count)
{
    struct vbi_device *device = &rq->card->device->base;
    size_t stride = stride_of(&rq->spec);
    size_t record = sizeof(struct vbi_receive) + rq->card->iface->base.terms.frame_room;
    struct vbi_chunk *chunk = calloc(1, sizeof *chunk + count * record);
    int rc = chunk ? vbi_region_map_buffers(&chunk->region, rq->card->iface->domain, count * stride,
                                            stride, 0, device)
                   : vbi_no_memory();
    if (rc < 0) {
        free(chunk);
        return rc;
    }
    chunk->next = rq->chunks;
    rq->chunks = chunk;
    struct ibv_recv_wr *first = NULL, *refused;
    for (uint32_t i = count; i-- > 0;) {
        struct vbi_receive *receive = (void *)((uint8_t *)chunk->receives + i * record);
        uint8_t *bytes = chunk->region.base + i * stride;
        *receive = (struct vbi_receive){.wr = {(uintptr_t)receive, first, &receive->sge, 1},
                                        .sge = {(uintptr_t)bytes, VBI_FRAME_HEAD + rq->spec.size,
                                                vbi_region_lkey(&chunk->region, device, bytes)},
                                        .frame = {.buffers = &rq->base, .bytes = bytes}};
        first = &receive->wr;
    }
    int err = rq->srq ? ibv_post_srq_recv(rq->srq, first, &refused)
                      : ibv_post_recv(rq->sq->qp, first, &refused);
    if (err)
        return vbi_fail_errno(err, "cannot post receive buffers on %s", device->name);
    rq->buffer_count += count;
    return 0;
}

static struct vbi_rq *new_queue(struct vbi_card *card, const struct vbi_queue_spec *spec,
                                unsigned index)
{
    struct vbi_rq *rq = malloc(sizeof *rq);
    /* With at most half held and a quarter idle, a shared queue never runs dry for good. */
    uint32_t batch = VBI_MIN(spec->num - spec->low, spec->num / 4);
    if (rq)
        *rq = (struct vbi_rq){.base = {.batch = VBI_CLAMP(batch, 1, BATCH_MAX),
                                       .held_max = spec->kind == 'P' ? spec->num : spec->num / 2,
                                       .repost = repost},
                              .card = card,
                              .spec = *spec,
                              .index = index};
    return rq;
}

static int create_srq(struct vbi_rq *rq, struct vbi_cq *xrc_cq)
{
    const struct vbi_verbs_device *device = rq->card->device;

    struct ibv_srq_attr size = {.max_wr = capacity_of(&rq->spec, rq->card), .max_sge = 1};
    if (xrc_cq) {
        struct ibv_srq_init_attr_ex attr = {
            .attr = size,
            .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_XRCD |
                         IBV_SRQ_INIT_ATTR_CQ,
            .srq_type = IBV_SRQT_XRC,
            .pd = device->pd,
            .xrcd = rq->card->xrcd,
            .cq = xrc_cq->cq,
        };
        rq->srq = ibv_create_srq_ex(device->context, &attr);
    } else {
        rq->srq = ibv_create_srq(device->pd, &(struct ibv_srq_init_attr){.attr = size});
    }
    return rq->srq ? add_buffers(rq, rq->spec.num)
                   : vbi_fail_to_create(errno, "a shared receive queue", &device->base);
}

int vbi_rqs_create_shared(struct vbi_card *card, struct vbi_cq *xrc_cq)
{
    struct vbi_queues queues;
    vbi_rq_specs(card->iface, &card->device->base, xrc_cq, &queues);
    size_t bytes = 0;
    int rc = 0;
    for (unsigned i = 0; i < queues.count; i++) {
        struct vbi_rq **place = &card->shared[xrc_cq != NULL][i];
        bytes += queues.at[i].kind == 'P' ? 0 : queues.at[i].num * stride_of(&queues.at[i]);
        if (rc < 0 || queues.at[i].kind == 'P' || *place)
            continue;
        if (queues.at[i].num > (uint32_t)card->device->limits.max_srq_wr)
            return vbi_fail(VB_ELIMIT, "queues", "receive queue %u: num is %u, and %s allows %d",
                            i + 1, queues.at[i].num, card->device->base.name,
                            card->device->limits.max_srq_wr);
        struct vbi_rq *rq = new_queue(card, &queues.at[i], i);
        rc = rq ? create_srq(rq, xrc_cq) : vbi_no_memory();
        if (rc < 0)
            vbi_rq_close(rq);
        else
            *place = rq;
    }
    if (rc != VB_ELIMIT)
        return rc;
    char text[VBI_QUEUES_TEXT_MAX];
    return vbi_fail(rc, vb_error_id(),
                    "the receive queues %s need %zu bytes (%zu KiB) of locked memory; %s",
                    vbi_queues_text(&queues, text), bytes, bytes / VBI_KIB, vb_error());
}

int vbi_rq_create_private(struct vbi_sq *sq, const struct vbi_queue_spec *spec, unsigned index,
                          uint32_t reserve, struct vbi_rq **out)
{
    struct vbi_rq *rq = *out = new_queue(sq->cq->card, spec, index);
    if (!rq)
        return vbi_no_memory();
    rq->sq = sq;
    return add_buffers(rq, spec->num + reserve);
}

/* Messages may lie in its buffers for long, but need them neither posted nor pinned. */
void vbi_rq_close(struct vbi_rq *rq)
{
    if (!rq)
        return;
    if (rq->srq)
        ibv_destroy_srq(rq->srq);
    for (struct vbi_chunk *chunk = rq->chunks; chunk; chunk = chunk->next)
        vbi_region_unpin(&chunk->region);
    rq->base.batch = 0;
    rq->base.repost = free_if_unused;
    free_if_unused(&rq->base);
}

void vbi_rqs_replace(struct vbi_card *card)
{
    pthread_mutex_lock(&card->iface->setup_lock);
    card->poll_failures++;
    for (int i = 0; i < 2 * VBI_QUEUES_MAX; i++) {
        struct vbi_rq **place = &card->shared[i / VBI_QUEUES_MAX][i % VBI_QUEUES_MAX];
        if (*place)
            vbi_append(&card->iface->retired, &(*place)->node);
        *place = NULL;
    }
    pthread_mutex_unlock(&card->iface->setup_lock);
}

int vbi_rqs_reap(struct vbi_verbs_iface *iface)
{
    int count = 0;
    VBI_EACH_SAFE (rq, &iface->retired, struct vbi_rq, node) {
        if (rq->attached)
            continue;
        struct ibv_srq *srq = rq->srq;
        rq->srq = NULL;
        vbi_cqs_drain(iface, false);
        ibv_destroy_srq(srq);
        vbi_cqs_drain(iface, false);
        vbi_unlist(&rq->node);
        vbi_rq_close(rq);
        count++;
    }
    return count;
}

int vbi_rq_admit(struct vbi_rq *rq, uint32_t reserve, uint32_t *credits, uint32_t *promised)
{
    rq->attached++;
    *credits = rq->spec.credits;
    if (!promises_buffers(&rq->spec, rq->card))
        return 0;

    /* A quarter of what is left, so that later peers find some too; then the queue grows. */
    uint32_t left = rq->buffer_count - rq->promised;
    *credits = VBI_MIN(*credits, VBI_MAX(left / 4, CREDITS_MIN));
    uint32_t needed = *credits + reserve;
    if (needed > left) {
        uint32_t room = capacity_of(&rq->spec, rq->card) - rq->buffer_count;
        if (needed - left > room)
            return vbi_fail(needed - left > room + rq->returning ? VB_ELIMIT : VB_EAGAIN, "queues",
                            "all %u buffers of receive queue %u are promised to other peers; raise "
                            "its num (VERBENA_QUEUES)",
                            rq->buffer_count, rq->index + 1);
        VBI_TRY(add_buffers(rq, VBI_MIN(4 * needed, room)));
    }
    rq->promised += *promised = needed;
    return 0;
}
