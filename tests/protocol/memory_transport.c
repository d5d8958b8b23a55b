#include "memory_transport.h"

#include "harness/harness.h"
#include "protocol/progress.h"

struct memory_iface {
    struct vbi_iface base;
    struct vbi_buffers buffers;
    struct vbi_list links;
    uint32_t last_id;
};

/* A window, or the registration of a region. Its rkey is its place in the table. */
static struct key {
    struct vbi_memory_window window;
    const struct vbi_link *link; /* of a window */
    uint8_t *base;
    size_t len;
    unsigned access;
    bool is_taken;
} keys[256];

static struct key *take_key(struct key key)
{
    struct key *place = keys;
    while (place->is_taken)
        place++;
    key.window.rkey = place - keys;
    key.is_taken = true;
    *place = key;
    return place;
}

unsigned memory_open_windows(void)
{
    unsigned count = 0;
    for (size_t i = 0; i < VBI_COUNT(keys); i++)
        count += keys[i].is_taken && keys[i].link && keys[i].access;
    return count;
}

static int register_memory(struct vbi_device *device, void *base, size_t len, unsigned access,
                           struct vbi_registration *registration)
{
    (void)device;
    struct key *key = take_key((struct key){.base = base, .len = len, .access = access});
    *registration = (struct vbi_registration){key, key->window.rkey, key->window.rkey};
    return 0;
}

static void deregister(struct vbi_registration *registration)
{
    ((struct key *)registration->handle)->is_taken = false;
}

static void close_device(struct vbi_device *device)
{
    free(device);
}

static struct vbi_memory_window *open_window(struct vbi_link *link)
{
    return &take_key((struct key){.link = link})->window;
}

static void close_window(struct vbi_memory_window *window, bool is_invalidated)
{
    CHECK(!(is_invalidated && keys[window->rkey].access));
    keys[window->rkey].is_taken = false;
}

static void start(struct vbi_link *link, uint32_t peer_origin)
{
    (void)link, (void)peer_origin;
}

static void stop(struct vbi_link *link, bool even_shared)
{
    (void)even_shared;
    link->lanes[0].queue->is_stopped = true;
    link->lanes[0].queue->limit = 0;
}

static void release(struct vbi_link *link)
{
    ((struct memory_link *)link)->is_released = true;
}

static void post(struct vbi_lane *lane, const struct vbi_request *request)
{
    struct memory_link *link = (struct memory_link *)lane->link;
    CHECK(link->posted < MEMORY_HISTORY && vbi_lane_has_room(lane));
    struct memory_request *entry = &link->history[link->posted++];
    const struct vbi_piece *pieces = request->pieces;
    *entry = (struct memory_request){.request = *request, .len = pieces[0].len + pieces[1].len};
    link->queue.posted++;
    if (request->opcode > VBI_WRITE)
        return;
    CHECK(pieces[0].registration || entry->len <= lane->max_inline);
    entry->frame = malloc(entry->len);
    memcpy(entry->frame, pieces[0].bytes, pieces[0].len);
    if (pieces[1].len)
        memcpy(entry->frame + pieces[0].len, pieces[1].bytes, pieces[1].len);
}

static int send_inline(struct vbi_lane *lane, const void *frame, uint32_t len)
{
    post(lane, &(struct vbi_request){.opcode = VBI_SEND, .pieces = {{(void *)frame, len, NULL}}});
    return 0;
}

/* Every request is reported, and none is held back. */
static void confirm(struct vbi_lane *lane)
{
    (void)lane;
}

static void ring(struct vbi_iface *iface)
{
    (void)iface;
}

void memory_deliver(struct memory_link *link, const void *bytes, size_t len)
{
    struct memory_iface *iface = (struct memory_iface *)link->base.iface;
    size_t record = sizeof(struct vbi_frame) + iface->base.terms.frame_room;
    CHECK(len <= VBI_FRAME_HEAD + link->base.own.lanes[0].size);
    struct vbi_frame *frame = calloc(1, record + len);
    *frame = (struct vbi_frame){NULL, &iface->buffers,
                                memcpy((uint8_t *)frame + record, bytes, len), len};
    *link->arrived_end = frame;
    link->arrived_end = &frame->next;
}

void memory_break(struct memory_link *link)
{
    link->queue.failure = VBI_PATH_FAILED;
    link->queue.failure_text = "the test broke it";
    link->queue.limit = 0;
    link->base.iface->terms.events->failed(link->base.iface->terms.owner, &link->base);
}

static uint8_t *reach(const struct memory_link *link, const struct memory_request *entry,
                      unsigned access)
{
    const struct key *key = &keys[entry->request.rkey];
    uint8_t *bytes = (uint8_t *)(uintptr_t)entry->request.address;
    CHECK(key->is_taken && key->access & access && (!key->link || key->link == &link->peer->base));
    CHECK(bytes >= key->base && bytes + entry->len <= key->base + key->len);
    return bytes;
}

bool memory_step(struct memory_link *link)
{
    if (link->executed == link->posted || !link->queue.limit ||
        (link->peer && !link->peer->queue.limit))
        return false;
    const struct memory_request *entry = &link->history[link->executed++];
    const struct vbi_request *request = &entry->request;
    struct key *window = request->window ? &keys[request->window->rkey] : NULL;
    if (window) {
        window->base = request->pieces[0].bytes;
        window->len = entry->len;
        window->access = request->opcode == VBI_BIND_FOR_READS    ? VBI_ACCESS_READ
                         : request->opcode == VBI_BIND_FOR_WRITES ? VBI_ACCESS_WRITE
                                                                  : 0;
    } else if (link->peer && request->opcode == VBI_SEND) {
        memory_deliver(link->peer, entry->frame, entry->len);
    } else if (link->peer && request->opcode == VBI_WRITE) {
        memcpy(reach(link, entry, VBI_ACCESS_WRITE), entry->frame, entry->len);
    } else if (link->peer && request->opcode == VBI_READ) {
        memcpy(request->pieces[0].bytes, reach(link, entry, VBI_ACCESS_READ), entry->len);
    }
    return true;
}

static void free_link(struct memory_link *link)
{
    if (link->base.owner)
        link->base.iface->terms.events->closed(&link->base);
    if (link->peer)
        link->peer->peer = NULL;
    while (link->posted)
        free(link->history[--link->posted].frame);
    vbi_unlist(&link->node);
    free(link);
}

static int poll_link(struct memory_link *link, enum vbi_poll how)
{
    const struct vbi_iface_terms *terms = &link->base.iface->terms;
    uint64_t acknowledged = link->queue.posted - (link->posted - link->executed);
    int count = link->queue.completed != acknowledged;
    link->queue.completed = acknowledged;
    if (count)
        terms->events->completed(terms->owner, &link->base, &link->queue);
    for (struct vbi_frame *frame;
         how != VBI_DRAIN_SENDS && link->base.owner && (frame = link->arrived); count++) {
        if (!(link->arrived = frame->next))
            link->arrived_end = &link->arrived;
        frame->buffers->held++;
        terms->events->received(link->base.lanes, frame);
    }
    if (how == VBI_POLL_LAST && link->is_released)
        free_link(link);
    return count;
}

static int poll(struct vbi_iface *iface, enum vbi_poll how)
{
    int count = 0;
    VBI_EACH_SAFE (link, &((struct memory_iface *)iface)->links, struct memory_link, node)
        count += poll_link(link, how);
    return count;
}

static void repost(struct vbi_buffers *buffers)
{
    for (struct vbi_frame *frame; (frame = buffers->idle);) {
        buffers->idle = frame->next;
        free(frame);
    }
}

static void close_iface(struct vbi_iface *base)
{
    struct memory_iface *iface = (struct memory_iface *)base;
    CHECK(vbi_list_empty(&iface->links) && !iface->buffers.held);
    free(iface);
}

/* The calls that only the handshake, the fast path and sleeping need are left out. */
static const struct vbi_transport memory = {.register_memory = register_memory,
                                            .deregister = deregister,
                                            .close_device = close_device,
                                            .open_window = open_window,
                                            .close_window = close_window,
                                            .start = start,
                                            .stop = stop,
                                            .release = release,
                                            .post = post,
                                            .send_inline = send_inline,
                                            .stage_inline = send_inline,
                                            .confirm = confirm,
                                            .ring = ring,
                                            .poll = poll,
                                            .close = close_iface};

void memory_open(struct vbi_worker *worker, const struct vbi_tuning *tuning,
                 const struct vbi_hooks *hooks)
{
    struct vbi_domain *domain;
    CHECK_EQ(vbi_domain_create(&domain), 0);
    struct vbi_device *device = domain->devices[domain->device_count++] = malloc(sizeof *device);
    *device = (struct vbi_device){.transport = &memory, .name = "memory"};
    CHECK_EQ(vbi_worker_open(worker, domain, tuning, hooks), 0);
    struct memory_iface *iface = malloc(sizeof *iface);
    *iface = (struct memory_iface){.base = {&memory, INT32_MAX, vbi_iface_terms(worker)},
                                   .buffers = {.held_max = UINT32_MAX, .repost = repost}};
    vbi_list_init(&iface->links);
    worker->ifaces[0] = &iface->base;
}

struct memory_link *memory_create(struct vbi_worker *worker, uint32_t size, uint32_t buffers)
{
    struct memory_iface *iface = (struct memory_iface *)worker->ifaces[0];
    struct memory_link *link = calloc(1, sizeof *link);
    uint64_t first = (uint64_t)++iface->last_id << VBI_QUEUE_ID_SHIFT;
    link->queue = (struct vbi_send_queue){
        .posted = first, .completed = first, .limit = 64, .end = &link->queue.oldest};
    link->base = (struct vbi_link){.lanes = {{.link = &link->base,
                                              .queue = &link->queue,
                                              .buffers = &iface->buffers,
                                              .max_inline = 88}},
                                   .lane_count = 1,
                                   .transport = &memory,
                                   .iface = &iface->base,
                                   .device = worker->domain->devices[0],
                                   .own = {.id = iface->last_id,
                                           .has_atomics = true,
                                           .reserve = 2,
                                           .lane_count = 1,
                                           .lanes = {{size, buffers}},
                                           .domain_id = worker->domain->id,
                                           .max_message = UINT32_MAX,
                                           .window = worker->window_bytes,
                                           .card_count = 1},
                                   .is_main = true,
                                   .has_windows = true};
    link->arrived_end = &link->arrived;
    vbi_append(&iface->links, &link->node);
    return link;
}
