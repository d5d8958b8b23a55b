#include "transport/verbs/recv_queue.h"

#include "base/log.h"

enum {
    BATCH_MAX = 32
};

struct vbi_chunk {
    struct vbi_chunk *next;
    struct vbi_region region;
    uint64_t receives[];
};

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

/* In the order of their use. Returns 0 or an errno value. Those that the card refuses stay idle. */
static int post_idle(struct vbi_rq *rq)
{
    rq->last_idle->next = NULL;
    for (struct vbi_frame *frame = rq->base.idle; frame; frame = frame->next) {
        struct ibv_recv_wr *wr = &VBI_OWNER(frame, struct vbi_receive, frame)->wr;
        wr->next = rq->last_idle->next;
        rq->last_idle->next = wr;
    }
    struct ibv_recv_wr *first = rq->before_idle.next, *refused = NULL;
    int err = !first    ? 0
              : rq->srq ? ibv_post_srq_recv(rq->srq, first, &refused)
                        : ibv_post_recv(rq->sq->qp, first, &refused);
    rq->before_idle.next = err ? refused : NULL;
    for (rq->last_idle = &rq->before_idle; rq->last_idle->next;)
        rq->last_idle = rq->last_idle->next;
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

/* The event comes only as a buffer is taken, so one must be posted after it is armed. */
static int post_and_arm(struct vbi_rq *rq, struct ibv_recv_wr *first, uint32_t limit)
{
    struct ibv_recv_wr *rest = first->next, *refused;
    int err = rest ? ibv_post_srq_recv(rq->srq, rest, &refused) : 0;
    if (err)
        return err;
    rq->is_armed =
        !ibv_modify_srq(rq->srq, &(struct ibv_srq_attr){.srq_limit = limit}, IBV_SRQ_LIMIT);
    first->next = NULL;
    return ibv_post_srq_recv(rq->srq, first, &refused);
}

int vbi_rq_add_buffers(struct vbi_rq *rq, uint32_t count, uint32_t limit)
{
    struct vbi_device *device = &rq->card->device->base;
    size_t stride = vbi_buffer_stride(&rq->spec);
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
    int err = limit     ? post_and_arm(rq, first, limit)
              : rq->srq ? ibv_post_srq_recv(rq->srq, first, &refused)
                        : ibv_post_recv(rq->sq->qp, first, &refused);
    if (err)
        return vbi_fail_errno(err, "cannot post receive buffers on %s", device->name);
    rq->buffer_count += count;
    return 0;
}

struct vbi_rq *vbi_rq_create(struct vbi_card *card, const struct vbi_queue_spec *spec,
                             unsigned index)
{
    struct vbi_rq *rq = malloc(sizeof *rq);
    /* With at most half held and a quarter idle, a shared queue never runs dry for good. */
    uint32_t batch = VBI_MIN(spec->num - spec->low, spec->num / 4);
    if (rq)
        *rq = (struct vbi_rq){.base = {.batch = VBI_CLAMP(batch, 1, BATCH_MAX),
                                       .held_max = spec->kind == 'P' ? spec->num : spec->num / 2,
                                       .repost = repost},
                              .last_idle = &rq->before_idle,
                              .card = card,
                              .spec = *spec,
                              .index = index};
    return rq;
}

int vbi_rq_create_private(struct vbi_sq *sq, const struct vbi_queue_spec *spec, unsigned index,
                          uint32_t reserve, struct vbi_rq **out)
{
    struct vbi_rq *rq = *out = vbi_rq_create(sq->cq->card, spec, index);
    if (!rq)
        return vbi_no_memory();
    rq->sq = sq;
    return vbi_rq_add_buffers(rq, spec->num + reserve, 0);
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
