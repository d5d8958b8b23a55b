#include "transport/recv_queue.h"

#include "base/log.h"
#include "transport/frame.h"
#include "transport/link.h"

#include <errno.h>
#include <stdlib.h>

enum {
    CACHE_LINE = 64,
    BATCH_MAX = 32,
    GROWTH = 8,
    CREDITS_MIN = 4
};

struct vbi_chunk {
    struct vbi_chunk *next;
    struct vbi_region region;
    struct vbi_msg msgs[];
};

size_t vbi_rq_stride(const struct vbi_queue_spec *spec)
{
    return VBI_ROUND_UP((size_t)spec->size + VBI_FRAME_HEAD, CACHE_LINE);
}

static bool is_strict(const struct vbi_queue_spec *spec, const struct vbi_device *device)
{
    return spec->kind == 'X' || device->iwarp;
}

uint32_t vbi_rq_capacity(const struct vbi_queue_spec *spec, const struct vbi_device *device)
{
    if (!is_strict(spec, device))
        return spec->num;
    uint32_t room = VBI_CLAMP(GROWTH * spec->num, 1024, 8192);
    return VBI_MAX(spec->num, VBI_MIN(room, (uint32_t)device->limits.max_srq_wr));
}

static int post(struct vbi_rq *rq, struct ibv_recv_wr *first, struct ibv_recv_wr **bad)
{
    return rq->srq ? ibv_post_srq_recv(rq->srq, first, bad) : ibv_post_recv(rq->qp, first, bad);
}

static int add_buffers(struct vbi_rq *rq, uint32_t count)
{
    const struct vbi_device *device = rq->station->device;
    size_t stride = vbi_rq_stride(&rq->spec);
    struct vbi_chunk *chunk = calloc(1, sizeof *chunk + count * sizeof chunk->msgs[0]);
    if (!chunk)
        return vbi_no_memory();
    int rc = vbi_region_map(&chunk->region, rq->station->engine->domain, count * stride,
                            IBV_ACCESS_LOCAL_WRITE);
    if (rc == 0)
        rc = vbi_region_pin(&chunk->region, device);
    if (rc < 0) {
        vbi_region_free(&chunk->region);
        free(chunk);
        return rc;
    }
    for (uint32_t i = 0; i < count; i++) {
        struct vbi_msg *msg = &chunk->msgs[i];
        uint8_t *frame = chunk->region.base + i * stride;
        msg->rq = rq;
        msg->body = frame + VBI_FRAME_HEAD;
        msg->sge = (struct ibv_sge){(uintptr_t)frame, VBI_FRAME_HEAD + rq->spec.size,
                                    chunk->region.mrs[device->index]->lkey};
        msg->wr =
            (struct ibv_recv_wr){(uintptr_t)msg, i + 1 < count ? &msg[1].wr : NULL, &msg->sge, 1};
    }
    chunk->next = rq->chunks;
    rq->chunks = chunk;
    struct ibv_recv_wr *bad = NULL;
    int err = post(rq, &chunk->msgs[0].wr, &bad);
    if (err)
        return vbi_fail_errno(err, "cannot post receive buffers on %s", device->name);
    rq->buffer_count += count;
    return 0;
}

static struct vbi_rq *new_queue(struct vbi_station *station, const struct vbi_queue_spec *spec,
                                unsigned index)
{
    struct vbi_rq *rq = calloc(1, sizeof *rq);
    if (!rq)
        return NULL;
    /* With at most half held and a quarter idle, a shared queue never runs dry for good. */
    uint32_t batch = VBI_MIN(spec->num - spec->low, spec->num / 4);
    *rq = (struct vbi_rq){.station = station,
                          .spec = *spec,
                          .index = index,
                          .batch = VBI_CLAMP(batch, 1, BATCH_MAX),
                          .held_max = spec->kind == 'P' ? spec->num : spec->num / 2};
    return rq;
}

static int create_srq(struct vbi_rq *rq, struct vbi_cq *xrc_cq)
{
    const struct vbi_device *device = rq->station->device;
    if (rq->spec.num > (uint32_t)device->limits.max_srq_wr)
        return vbi_fail(VB_ELIMIT, "queues", "receive queue %u: num is %u, and %s allows %d",
                        rq->index + 1, rq->spec.num, device->name, device->limits.max_srq_wr);
    struct ibv_srq_attr size = {.max_wr = vbi_rq_capacity(&rq->spec, device), .max_sge = 1};
    if (rq->spec.kind == 'X') {
        struct ibv_srq_init_attr_ex attr = {
            .attr = size,
            .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_XRCD |
                         IBV_SRQ_INIT_ATTR_CQ,
            .srq_type = IBV_SRQT_XRC,
            .pd = device->pd,
            .xrcd = rq->station->xrcd,
            .cq = xrc_cq->cq,
        };
        rq->srq = ibv_create_srq_ex(device->context, &attr);
    } else {
        rq->srq = ibv_create_srq(device->pd, &(struct ibv_srq_init_attr){.attr = size});
    }
    return rq->srq ? 0 : vbi_fail_to_create(errno, "a shared receive queue", device);
}

int vbi_rq_create_shared(struct vbi_station *station, const struct vbi_queue_spec *spec,
                         unsigned index, struct vbi_cq *xrc_cq, struct vbi_rq **out)
{
    struct vbi_rq *rq = new_queue(station, spec, index);
    if (!rq)
        return vbi_no_memory();
    int rc = create_srq(rq, xrc_cq);
    if (rc == 0)
        rc = add_buffers(rq, spec->num);
    if (rc < 0) {
        vbi_rq_destroy(rq);
        return rc;
    }
    *out = rq;
    return 0;
}

int vbi_rq_create_private(struct vbi_link *link, struct ibv_qp *qp,
                          const struct vbi_queue_spec *spec, unsigned index, uint32_t reserve,
                          struct vbi_rq **out)
{
    struct vbi_rq *rq = *out = new_queue(link->station, spec, index);
    if (!rq)
        return vbi_no_memory();
    rq->link = link;
    rq->qp = qp;
    return add_buffers(rq, spec->num + reserve);
}

void vbi_rq_destroy(struct vbi_rq *rq)
{
    if (!rq)
        return;
    if (rq->srq)
        ibv_destroy_srq(rq->srq);
    for (struct vbi_chunk *chunk; (chunk = rq->chunks);) {
        rq->chunks = chunk->next;
        vbi_region_free(&chunk->region);
        free(chunk);
    }
    free(rq);
}

void vbi_rqs_replace(struct vbi_station *station)
{
    struct vbi_engine *engine = station->engine;
    pthread_mutex_lock(&engine->setup_lock);
    station->poll_failures++;
    for (int i = 0; i < 2 * VBI_QUEUES_MAX; i++) {
        struct vbi_rq **place = &station->shared[i / VBI_QUEUES_MAX][i % VBI_QUEUES_MAX];
        if (*place)
            vbi_append(&engine->retired, &(*place)->node);
        *place = NULL;
    }
    pthread_mutex_unlock(&engine->setup_lock);
}

/* Messages may lie in its buffers for long, but need them neither posted nor pinned. */
static void close_retired(struct vbi_rq *rq)
{
    struct vbi_engine *engine = rq->station->engine;
    struct ibv_srq *srq = rq->srq;
    rq->srq = NULL;
    vbi_engine_drain(engine);
    ibv_destroy_srq(srq);
    vbi_engine_drain(engine);
    for (struct vbi_chunk *chunk = rq->chunks; chunk; chunk = chunk->next)
        vbi_region_unpin(&chunk->region);
}

bool vbi_rqs_reap(struct vbi_engine *engine)
{
    bool any = false;
    VBI_EACH_SAFE (rq, &engine->retired, struct vbi_rq, node) {
        if (rq->srq && !rq->attached) {
            close_retired(rq);
            any = true;
        }
        if (!rq->users) {
            vbi_unlist(&rq->node);
            vbi_rq_destroy(rq);
        }
    }
    return any;
}

int vbi_rq_admit(struct vbi_rq *rq, uint32_t reserve, uint32_t *credits, uint32_t *promised)
{
    const struct vbi_device *device = rq->station->device;
    rq->attached++;
    rq->users++;
    *credits = rq->spec.credits;
    if (!is_strict(&rq->spec, device))
        return 0;

    /* A quarter of what is left, so that later peers find some too; then the queue grows. */
    uint32_t left = rq->buffer_count - rq->promised;
    *credits = VBI_MIN(*credits, VBI_MAX(left / 4, CREDITS_MIN));
    uint32_t needed = *credits + reserve;
    if (needed > left) {
        uint32_t room = vbi_rq_capacity(&rq->spec, device) - rq->buffer_count;
        if (needed - left > room)
            return vbi_fail(needed - left > room + rq->returning ? VB_ELIMIT : VB_EAGAIN, "queues",
                            "all %u buffers of receive queue %u are promised to other peers; raise "
                            "its num (VERBENA_QUEUES)",
                            rq->buffer_count, rq->index + 1);
        int rc = add_buffers(rq, VBI_MIN(4 * needed, room));
        if (rc < 0)
            return rc;
    }
    rq->promised += *promised = needed;
    return 0;
}

void vbi_rq_repost(struct vbi_rq *rq)
{
    struct ibv_recv_wr *first = rq->idle, *bad = NULL;
    rq->idle = NULL;
    rq->idle_count = 0;
    if (!first || (rq->link ? rq->link->is_stopped : !rq->srq))
        return;
    int err = post(rq, first, &bad);
    if (!err)
        return;
    vbi_log("cannot repost receive buffers on %s (errno %d)", rq->station->device->name, err);
    rq->idle = bad; /* for the next try */
    if (rq->link)
        vbi_link_report_failure(rq->link, IBV_WC_GENERAL_ERR);
}
