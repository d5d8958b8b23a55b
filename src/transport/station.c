#include "transport/station.h"

#include "base/error.h"
#include "discover/channels.h"
#include "transport/receive.h"
#include "transport/recv_queue.h"
#include "transport/remote_access.h"
#include "transport/send_queue.h"
#include "transport/xrc.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>

enum {
    SCRATCH_BYTES = 64,
    FIRST_PRIVATE_ENTRIES = 1024,
    FIRST_SEND_ENTRIES = 4096,
    FLUSH_ENTRIES = 512, /* for works that stopped queues have given back */
};

int vbi_station_add_cq(struct vbi_station *station, struct vbi_cq_set *set, uint32_t entries,
                       void (*complete)(struct vbi_engine *, const struct ibv_wc *, int),
                       struct vbi_cq **out)
{
    const struct vbi_device *device = station->device;
    unsigned count = set->count;
    if (count == VBI_CQS_MAX || entries > (uint32_t)device->limits.max_cqe)
        return vbi_fail(VB_ELIMIT, "queues",
                        "%s cannot hold the completions of %u more buffers; use fewer, or shared "
                        "queues (VERBENA_QUEUES)",
                        device->name, entries);
    struct vbi_cq *cq = &set->at[count];
    *cq = (struct vbi_cq){.complete = complete, .device = device->index, .armed = true};
    cq->cq = ibv_create_cq(device->context, (int)entries, cq, station->channel, 0);
    if (!cq->cq)
        return vbi_fail_to_create(errno, "a completion queue", device);
    /* The user's thread may be asleep already. */
    int err = ibv_req_notify_cq(cq->cq, 0);
    if (err) {
        ibv_destroy_cq(cq->cq);
        return vbi_fail_errno(err, "cannot arm a completion queue on %s", device->name);
    }
    set->count = count + 1;
    *out = cq;
    return 0;
}

static int open_channel(struct vbi_station *station)
{
    struct ibv_comp_channel *channel = vbi_create_comp_channel(station->device->context);
    if (!channel)
        return vbi_fail_errno(errno, "cannot create a completion channel");
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = channel};
    if (fcntl(channel->fd, F_SETFL, O_NONBLOCK) ||
        epoll_ctl(station->engine->epoll_fd, EPOLL_CTL_ADD, channel->fd, &event)) {
        int rc = vbi_fail_errno(errno, "cannot watch a completion channel");
        vbi_destroy_comp_channel(channel);
        return rc;
    }
    station->channel = channel;
    return 0;
}

/*
 * siw's provider takes a ring at offset 0x90000 of its context for a failure, and would meet that
 * offset again on every retry. So the first ring is made long enough to lie across it.
 */
static uint32_t first_send_entries(const struct vbi_device *device)
{
    enum {
        SIW_VENDOR = 0x626d74,
        SIW_ENTRIES = 32768 /* of 32 bytes */
    };
    return device->limits.vendor_id == SIW_VENDOR ? SIW_ENTRIES : FIRST_SEND_ENTRIES;
}

int vbi_station_find_send_cq(struct vbi_station *station, struct vbi_cq **out)
{
    struct vbi_cq_set *set = &station->engine->sending;
    const struct vbi_device *device = station->device;
    uint32_t entries = first_send_entries(device);
    for (struct vbi_cq *cq = set->at; cq < set->at + set->count; cq++) {
        if (cq->device != device->index)
            continue;
        if (cq->free_entries >= VBI_SQ_OWN) {
            *out = cq;
            return 0;
        }
        if (entries <= (uint32_t)device->limits.max_cqe / 2)
            entries *= 2;
    }
    int rc = vbi_station_add_cq(station, set, entries, vbi_sends_complete, out);
    if (rc == 0)
        set->at[set->count - 1].free_entries = entries - VBI_WORKS_SHARED - FLUSH_ENTRIES;
    return rc;
}

/* A station that failed part way keeps what it has, and the next call goes on from there. */
int vbi_station_get(struct vbi_engine *engine, struct vbi_device *device, struct vbi_station **out)
{
    struct vbi_station *station = engine->stations[device->index];
    if (!station) {
        station = engine->stations[device->index] = calloc(1, sizeof *station);
        if (!station)
            return vbi_no_memory();
        station->engine = engine;
        station->device = device;
        vbi_list_init(&station->xrc_senders);
        vbi_list_init(&station->spare_windows);
    }
    *out = station;
    int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | VBI_ACCESS_READ_SINK;
    int rc = station->channel ? 0 : open_channel(station);
    if (rc == 0 && !station->scratch.base)
        rc = vbi_region_map(&station->scratch, engine->domain, SCRATCH_BYTES, access);
    if (rc == 0)
        rc = vbi_region_pin(&station->scratch, device);
    if (rc == 0 && !station->send_cq)
        rc = vbi_station_find_send_cq(station, &station->send_cq);
    return rc;
}

static void destroy_cqs(struct vbi_cq_set *set, const struct vbi_device *device)
{
    for (unsigned i = 0; i < set->count; i++)
        if (set->at[i].device == device->index)
            ibv_destroy_cq(set->at[i].cq);
}

void vbi_station_close(struct vbi_station *station)
{
    if (!station)
        return;
    for (int i = 0; i < 2 * VBI_QUEUES_MAX; i++)
        vbi_rq_destroy(station->shared[i / VBI_QUEUES_MAX][i % VBI_QUEUES_MAX]);
    vbi_windows_free(&station->spare_windows);
    if (station->xrcd)
        ibv_close_xrcd(station->xrcd);
    destroy_cqs(&station->engine->receiving, station->device);
    destroy_cqs(&station->engine->sending, station->device);
    if (station->channel)
        vbi_destroy_comp_channel(station->channel);
    vbi_region_free(&station->scratch);
    free(station);
}

void vbi_station_queues(const struct vbi_station *station, bool xrc, struct vbi_queues *queues)
{
    const struct vbi_tuning *tuning = &station->engine->tuning;
    bool has_srq = station->device->capabilities & VB_CAN_SRQ;
    if (tuning->queues_are_default && (station->device->iwarp || !has_srq)) {
        vbi_queues_default_private(queues, vbi_memlock_room());
        return;
    }
    *queues = tuning->queues;
    for (struct vbi_queue_spec *queue = queues->at; queue < queues->at + queues->count; queue++) {
        if (queue->kind == 'X' && !xrc)
            queue->kind = 'S';
        if (queue->kind == 'S' && !has_srq)
            vbi_queue_make_private(queue);
    }
}

/* Any of a shared queue's buffers may complete on any completion queue of the card. */
static uint32_t shared_entries(const struct vbi_station *station)
{
    bool has_xrc = station->device->capabilities & VB_CAN_XRC;
    uint32_t entries = 0;
    for (int xrc = 0; xrc <= has_xrc; xrc++) {
        struct vbi_queues queues;
        vbi_station_queues(station, xrc, &queues);
        for (unsigned i = 0; i < queues.count; i++)
            if (queues.at[i].kind == (xrc ? 'X' : 'S'))
                entries += vbi_rq_capacity(&queues.at[i], station->device);
    }
    return entries;
}

int vbi_station_reserve_cq(struct vbi_station *station, uint32_t entries, struct vbi_cq **out)
{
    struct vbi_cq_set *set = &station->engine->receiving;
    uint32_t own_entries = FIRST_PRIVATE_ENTRIES;
    for (struct vbi_cq *cq = set->at; cq < set->at + set->count; cq++) {
        if (cq->device != station->device->index || cq->complete != vbi_receives_complete)
            continue;
        if (cq->free_entries >= entries) {
            cq->free_entries -= entries;
            *out = cq;
            return 0;
        }
        /* Not every card can resize one. Each is larger than the last, so that few are polled. */
        own_entries = 4 * (uint32_t)cq->cq->cqe;
    }
    uint32_t shared = shared_entries(station);
    uint32_t total = VBI_MIN(shared + own_entries, (uint32_t)station->device->limits.max_cqe);
    total = VBI_MAX(total, shared + entries);
    int rc = vbi_station_add_cq(station, set, total, vbi_receives_complete, out);
    if (rc == 0)
        set->at[set->count - 1].free_entries = total - shared - entries;
    return rc;
}

static int explain_shortage(int rc, const struct vbi_queues *queues)
{
    if (strcmp(vb_error_id(), "memlock") != 0)
        return rc;
    size_t bytes = 0;
    for (unsigned i = 0; i < queues->count; i++)
        if (queues->at[i].kind != 'P')
            bytes += queues->at[i].num * vbi_rq_stride(&queues->at[i]);
    char text[VBI_QUEUES_TEXT_MAX];
    return vbi_fail(rc, "memlock",
                    "the receive queues %s need %zu bytes (%zu KiB) of locked memory; %s",
                    vbi_queues_text(queues, text), bytes, bytes / VBI_KIB, vb_error());
}

int vbi_station_fill(struct vbi_station *station, bool xrc)
{
    struct vbi_queues queues;
    vbi_station_queues(station, xrc, &queues);
    struct vbi_cq *cq = NULL;
    int rc = xrc ? vbi_xrc_open_domain(station) : 0;
    if (rc == 0 && xrc)
        rc = vbi_station_reserve_cq(station, 0, &cq);
    for (unsigned i = 0; i < queues.count && rc == 0; i++)
        if (queues.at[i].kind != 'P' && !station->shared[xrc][i])
            rc = vbi_rq_create_shared(station, &queues.at[i], i, cq, &station->shared[xrc][i]);
    return rc < 0 ? explain_shortage(rc, &queues) : 0;
}
