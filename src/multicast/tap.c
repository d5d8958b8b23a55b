#include "multicast/tap.h"

#include "base/error.h"
#include "transport/qp.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    SEND_SLOTS = 32,
    INLINE_BYTES = 220,
    BUFFERS_MIN = 4,
    MEMLOCK_SHARE = 4, /* of what is left, so that further groups and peers fit too */
    CQ_ENTRIES = 4096,
    CACHE_LINE = 64,
};

/* What a work request's id points to. The first SEND_SLOTS are for sends. */
struct vbi_tap_slot {
    struct vbi_tap *tap;
};

struct vbi_tap_route {
    struct vbi_tap_route *next;
    struct ibv_ah *ah;
};

static size_t stride_of(const struct vbi_tap *tap)
{
    return VBI_ROUND_UP(VBI_GRH_BYTES + tap->plan.place->mtu, CACHE_LINE);
}

static uint32_t slot_count(const struct vbi_tap *tap)
{
    return SEND_SLOTS + tap->plan.buffers;
}

static struct ibv_sge buffer_of(const struct vbi_tap *tap, size_t index, uint32_t len)
{
    return (struct ibv_sge){(uintptr_t)tap->region.base + index * stride_of(tap), len,
                            tap->region.mrs[tap->plan.place->device->index]->lkey};
}

static int post_receive(struct vbi_tap *tap, size_t index)
{
    struct ibv_sge sge = buffer_of(tap, index, VBI_GRH_BYTES + tap->plan.place->mtu);
    struct ibv_recv_wr wr = {(uintptr_t)&tap->slots[index], NULL, &sge, 1}, *bad;
    int err = ibv_post_recv(tap->qp, &wr, &bad);
    return err ? vbi_fail_errno(err, "cannot post a receive for %s", tap->plan.place->name) : 0;
}

static int complete_one(struct vbi_tap *tap, size_t index, const struct ibv_wc *wc)
{
    const struct vbi_tap_plan *plan = &tap->plan;
    bool is_send = index < SEND_SLOTS;
    /* A packet from a port with a larger MTU is only one more that is lost. */
    if (wc->status != IBV_WC_SUCCESS && (is_send || wc->status != IBV_WC_LOC_LEN_ERR))
        return vbi_fail(VB_ESYSTEM, "device-failed", "the queue pair for %s on %s failed: %s",
                        plan->place->name, plan->place->device->name,
                        ibv_wc_status_str(wc->status));
    if (is_send) {
        tap->completed++;
        plan->events->sent(tap);
        return 0;
    }
    if (wc->status == IBV_WC_SUCCESS && wc->byte_len >= VBI_GRH_BYTES && wc->wc_flags & IBV_WC_GRH)
        plan->events->received(tap, wc, tap->region.base + index * stride_of(tap));
    return post_receive(tap, index);
}

/* A card that is removed flushes its queues, and may do so before its event has been read. */
static int blame(const struct vbi_place *place)
{
    struct ibv_device_attr attr;
    if (!place->device->has_failed && ibv_query_device(place->device->context, &attr) == 0)
        return VB_ESYSTEM;
    return vbi_fail(VB_ENODEV, "device-failed", "%s has gone; join %s again", place->device->name,
                    place->name);
}

static void complete(struct vbi_engine *engine, const struct ibv_wc *wcs, int count)
{
    (void)engine;
    for (const struct ibv_wc *wc = wcs; wc < wcs + count; wc++) {
        const struct vbi_tap_slot *slot = (const void *)(uintptr_t)wc->wr_id;
        struct vbi_tap *tap = slot->tap;
        if (tap->qp && complete_one(tap, slot - tap->slots, wc) < 0)
            tap->plan.events->failed(tap, blame(tap->plan.place));
    }
}

/* Completion queues last as long as the engine, so taps share them, and give their room back. */
static int reserve_cq(struct vbi_tap *tap)
{
    struct vbi_device *device = tap->plan.place->device;
    struct vbi_cq_set *set = &tap->engine->receiving;
    for (struct vbi_cq *cq = set->at; cq < set->at + set->count && !tap->cq; cq++)
        if (cq->device == device->index && cq->complete == complete &&
            cq->free_entries >= slot_count(tap))
            tap->cq = cq;
    if (!tap->cq) {
        uint32_t entries =
            VBI_MAX(slot_count(tap), (uint32_t)VBI_MIN(CQ_ENTRIES, device->limits.max_cqe));
        struct vbi_station *station;
        int rc = vbi_station_get(tap->engine, device, &station);
        if (rc == 0)
            rc = vbi_station_add_cq(station, set, entries, complete, &tap->cq);
        if (!tap->cq)
            return vbi_negative(rc);
        tap->cq->free_entries = entries;
    }
    tap->cq->free_entries -= slot_count(tap);
    return 0;
}

static int make_buffers(struct vbi_tap *tap)
{
    struct vbi_tap_plan *plan = &tap->plan;
    size_t affordable = VBI_MAX(vbi_memlock_room() / MEMLOCK_SHARE / stride_of(tap), BUFFERS_MIN);
    size_t most = VBI_MIN(affordable, (size_t)plan->place->device->limits.max_qp_wr);
    plan->buffers = VBI_MIN(plan->buffers, most);
    tap->slots = calloc(slot_count(tap), sizeof *tap->slots);
    if (!tap->slots)
        return vbi_no_memory();
    for (uint32_t i = 0; i < slot_count(tap); i++)
        tap->slots[i].tap = tap;
    int rc = vbi_region_map(&tap->region, tap->engine->domain, slot_count(tap) * stride_of(tap),
                            IBV_ACCESS_LOCAL_WRITE);
    return rc < 0 ? rc : vbi_region_pin(&tap->region, plan->place->device);
}

static int create_qp(struct vbi_tap *tap)
{
    const struct vbi_device *device = tap->plan.place->device;
    bool blocks = tap->plan.blocks_loopback;
    struct ibv_qp_init_attr_ex attr = {
        .send_cq = tap->cq->cq,
        .recv_cq = tap->cq->cq,
        .cap = {SEND_SLOTS, VBI_MAX(tap->plan.buffers, 1), 1, 1, INLINE_BYTES},
        .qp_type = IBV_QPT_UD,
        .sq_sig_all = 1,
        .comp_mask = IBV_QP_INIT_ATTR_PD | (blocks ? IBV_QP_INIT_ATTR_CREATE_FLAGS : 0),
        .pd = device->pd,
        .create_flags = blocks ? IBV_QP_CREATE_BLOCK_SELF_MCAST_LB : 0};
    int rc = vbi_qp_create(device, &attr, &tap->qp);
    tap->inline_bytes = attr.cap.max_inline_data;
    return rc < 0 && blocks && rc != VB_ELIMIT ? VB_ENOTSUP : rc;
}

static int start_qp(struct vbi_tap *tap, uint32_t qkey)
{
    const struct vbi_place *place = tap->plan.place;
    int rc = vbi_qp_start_ud(tap->qp, place->device, place->port, place->pkey_index, qkey);
    for (uint32_t i = SEND_SLOTS; i < slot_count(tap) && rc == 0; i++)
        rc = post_receive(tap, i);
    return rc;
}

static void detach(struct vbi_tap *tap)
{
    if (tap->is_attached)
        ibv_detach_mcast(tap->qp, &tap->grant.ah.grh.dgid, tap->grant.ah.dlid);
    tap->is_attached = false;
}

static void drop_routes(struct vbi_tap *tap)
{
    for (struct vbi_tap_route *route; (route = tap->routes);) {
        tap->routes = route->next;
        ibv_destroy_ah(route->ah);
        free(route);
    }
}

int vbi_tap_aim(struct vbi_tap *tap, const struct vbi_grant *grant)
{
    const struct vbi_place *place = tap->plan.place;
    detach(tap);
    tap->grant = *grant;
    struct vbi_tap_route *route = malloc(sizeof *route);
    if (!route)
        return vbi_no_memory();
    route->ah = ibv_create_ah(place->device->pd, &tap->grant.ah);
    if (!route->ah) {
        int rc =
            vbi_fail_errno(errno, "cannot address %s from %s", place->name, place->device->name);
        free(route);
        return rc;
    }
    if (vbi_tap_is_idle(tap))
        drop_routes(tap);
    route->next = tap->routes;
    tap->routes = route;
    if (!tap->plan.buffers)
        return 0;
    int err = ibv_attach_mcast(tap->qp, &grant->ah.grh.dgid, grant->ah.dlid);
    tap->is_attached = !err;
    if (err == ENOMEM)
        return vbi_fail(VB_ELIMIT, "multicast-limit",
                        "%s has no room for one more member of %s: it holds %d groups of %d queue "
                        "pairs each; leave some",
                        place->device->name, place->name, place->device->limits.max_mcast_grp,
                        place->device->limits.max_mcast_qp_attach);
    return err ? vbi_fail_errno(err, "cannot attach a queue pair to %s", place->name) : 0;
}

int vbi_tap_open(struct vbi_tap *tap, struct vbi_engine *engine, const struct vbi_tap_plan *plan,
                 const struct vbi_grant *grant)
{
    *tap = (struct vbi_tap){.plan = *plan, .engine = engine};
    int rc = make_buffers(tap);
    if (rc < 0)
        return rc;
    pthread_mutex_lock(&engine->setup_lock);
    rc = reserve_cq(tap);
    pthread_mutex_unlock(&engine->setup_lock);
    if (rc == 0)
        rc = create_qp(tap);
    if (rc == 0)
        rc = start_qp(tap, grant->qkey);
    return rc < 0 ? rc : vbi_tap_aim(tap, grant);
}

/* Some cards keep a destroyed queue pair's completions, and those point to its slots. */
static void drain(struct vbi_engine *engine, struct ibv_cq *cq)
{
    struct ibv_wc wcs[VBI_POLL_BATCH];
    for (int left = cq->cqe, count; left >= 0 && (count = ibv_poll_cq(cq, VBI_POLL_BATCH, wcs)) > 0;
         left -= count)
        complete(engine, wcs, count);
}

void vbi_tap_close(struct vbi_tap *tap)
{
    if (tap->qp) {
        detach(tap);
        ibv_destroy_qp(tap->qp);
        tap->qp = NULL;
        drain(tap->engine, tap->cq->cq);
    }
    if (tap->cq) {
        pthread_mutex_lock(&tap->engine->setup_lock);
        tap->cq->free_entries += slot_count(tap);
        pthread_mutex_unlock(&tap->engine->setup_lock);
        tap->cq = NULL;
    }
    drop_routes(tap);
    vbi_region_free(&tap->region);
    free(tap->slots);
    tap->slots = NULL;
}

int vbi_tap_send(struct vbi_tap *tap, struct vbi_span *span, uint32_t len, uint32_t immediate)
{
    if (tap->posted - tap->completed == SEND_SLOTS)
        return VB_EAGAIN;
    size_t index = tap->posted % SEND_SLOTS;
    bool is_inline = len <= tap->inline_bytes;
    struct ibv_sge sge = buffer_of(tap, index, len);
    if (is_inline && !span->iov)
        sge.addr = (uintptr_t)span->base;
    else
        vbi_span_read(span, 0, (void *)(uintptr_t)sge.addr, len);
    struct ibv_send_wr *bad, wr = {
                                 .wr_id = (uintptr_t)&tap->slots[index],
                                 .sg_list = &sge,
                                 .num_sge = len > 0,
                                 .opcode = IBV_WR_SEND_WITH_IMM,
                                 .send_flags = is_inline ? IBV_SEND_INLINE : 0,
                                 .imm_data = htobe32(immediate),
                                 .wr.ud = {tap->routes->ah, tap->grant.qpn, tap->grant.qkey},
                             };
    int err = ibv_post_send(tap->qp, &wr, &bad);
    if (err)
        return vbi_fail_errno(err, "cannot send to %s", tap->plan.place->name);
    tap->posted++;
    return 0;
}
