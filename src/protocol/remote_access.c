#include "protocol/remote_access.h"

#include "base/log.h"
#include "base/pages.h"
#include "protocol/nearness.h"
#include "protocol/work.h"

/* Registering and deregistering take about as long as copying so much twice. */
#define OWN_REGION_MIN (256 * VBI_KIB)
#define BIND_MAX ((uint64_t)1 << 31) /* mlx5 binds no more */

enum {
    KEY_BYTES = 8,
    BEFORE_KEYS_MAX = 28, /* bytes of a frame's body, the tag and the address included */
};

struct vbi_access {
    struct vbi_node node;
    struct vbi_region own; /* describes the bytes even if they are not registered */
    bool uses_slices;
    struct vbi_list slices;
    unsigned count;
    struct bound_window {
        struct vbi_rail *rail;
        struct vbi_memory_window *window;
        bool is_invalidated; /* or soon will be */
    } windows[VBI_RAILS_MAX];
};

_Static_assert(VBI_COUNT((struct vbi_remote){0}.by_link) == VBI_RAILS_MAX, "a key for each rail");

static bool create(struct vbi_op *op, uint8_t *bytes, uint64_t len, unsigned rights)
{
    op->access = malloc(sizeof *op->access);
    if (!op->access)
        return false;
    /* Its bytes are looked at only after a completion, so their order does not matter. */
    unsigned access =
        rights | VBI_ACCESS_RELAXED | (op->mem ? op->mem->region.access & VBI_ACCESS_READ_ONLY : 0);
    op->access->own = (struct vbi_region){.domain = op->conn->worker->domain,
                                          .base = bytes,
                                          .len = len,
                                          .access = access,
                                          .device_memory = op->mem ? op->mem->device_memory : NULL};
    op->access->uses_slices = false;
    vbi_list_init(&op->access->slices);
    op->access->count = 0;
    vbi_append(&op->conn->accesses, &op->access->node);
    return true;
}

static bool register_own(struct vbi_access *access, const struct vbi_rail *rail)
{
    if (access->own.len < OWN_REGION_MIN || vbi_rail_is_on_host(rail))
        return false;
    if (vbi_region_pin(&access->own, rail->link->device) == 0)
        return true;
    vbi_log("a transfer is copied, or uses fewer rails: %s", vb_error());
    return false;
}

static void post_awaited(struct vbi_op *op, struct vbi_rail *rail, struct vbi_work *work,
                         struct vbi_request *request)
{
    vbi_work_begin(work, op,
                   op->kind == VBI_OP_RECV ? &op->conn->in_flight.control
                                           : &vbi_op_stream(op)->works_open);
    vbi_work_post(work, rail, request);
}

/* The registration to which a window for the bytes can be bound, or NULL. */
static const struct vbi_region *window_base(const struct vbi_op *op, const struct vbi_rail *rail)
{
    if (vbi_rail_is_on_host(rail))
        return vbi_op_home(op);
    const struct vbi_region *own = &op->access->own;
    const struct vbi_region *part = vbi_region_part(&op->mem->region, own->base);
    return op->mem->region.access & VBI_ACCESS_WINDOWS && own->len <= BIND_MAX &&
                   vbi_region_holds(part, own->base, own->len)
               ? part
               : NULL;
}

static bool bind_window(struct vbi_op *op, struct vbi_rail *rail)
{
    struct vbi_access *access = op->access;
    struct vbi_link *link = rail->link;
    struct vbi_work *work = NULL;
    const struct vbi_region *base = window_base(op, rail);
    if (!link->has_windows || !base || !vbi_lane_has_room(link->lanes) ||
        (!link->is_main && vbi_work_take(op->conn, VBI_WORK_MEMORY_WINDOW, &work) < 0))
        return false;
    struct vbi_request bind = {
        .opcode = op->kind == VBI_OP_RECV ? VBI_BIND_FOR_WRITES : VBI_BIND_FOR_READS,
        .flags = op->flags & VB_ASYNC ? 0 : VBI_AWAITED,
        .pieces = {{access->own.base, access->own.len, &base->on[link->device->index]}},
        .window = link->transport->open_window(link)};
    if (!bind.window) {
        if (work)
            vbi_work_recycle(work);
        return false;
    }
    access->windows[access->count++] = (struct bound_window){rail, bind.window, false};
    if (work)
        post_awaited(op, rail, work, &bind);
    else /* The frame with the keys follows on the same lane, and cannot overtake a bind. */
        vbi_post(op->conn->worker, link->lanes, &bind);
    return true;
}

static unsigned rails_to_use(const struct vbi_op *op, uint64_t len, bool may_stripe)
{
    const struct vbi_conn *conn = op->conn;
    bool stripes = may_stripe && len > conn->worker->tuning.stripe_bytes;
    return stripes || vbi_op_minds_distance(op) ? conn->rail_count : 1;
}

static bool find_key(const struct vbi_access *access, const struct vbi_rail *rail, uint32_t *rkey)
{
    const struct vbi_registration *own = &access->own.on[rail->link->device->index];
    *rkey = own->rkey;
    for (unsigned i = 0; i < access->count; i++) {
        if (access->windows[i].rail == rail) {
            *rkey = access->windows[i].window->rkey;
            return true;
        }
    }
    return own->handle;
}

int vbi_access_open(struct vbi_op *op, uint8_t *bytes, uint64_t len, bool may_stripe,
                    struct vbi_wire *out)
{
    struct vbi_conn *conn = op->conn;
    /* The keys must fit a frame of the first lane, where the main rail's bind is. */
    unsigned room = (conn->rails[0]->credits[0].max_body - BEFORE_KEYS_MAX) / KEY_BYTES;
    unsigned count = VBI_MIN(rails_to_use(op, len, may_stripe), room);
    if (!vbi_domain_can_register_whole(conn->worker->domain, len) &&
        !vbi_rail_is_on_host(conn->rails[0]))
        return 0;
    if (!op->access) {
        VBI_TRY(vbi_lane_admit(conn, vbi_first_lane(conn), false));
        if (!create(op, bytes, len, op->kind == VBI_OP_RECV ? VBI_ACCESS_WRITE : VBI_ACCESS_READ))
            return 0;
        for (unsigned i = 0; i < count; i++) {
            struct vbi_rail *rail = conn->rails[i];
            if (i && !vbi_rail_is_nearest(op, rail))
                continue;
            if (!bind_window(op, rail) && !register_own(op->access, rail) && !i)
                break;
        }
    }
    if (op->works) {
        conn->worker->awaits_binds = true;
        return vbi_conn_block(conn);
    }
    uint32_t rkey;
    if (!find_key(op->access, conn->rails[0], &rkey))
        return 0;
    vbi_put_number(out, (uintptr_t)bytes, 8);
    for (unsigned i = 0; i < count; i++) {
        if (find_key(op->access, conn->rails[i], &rkey)) {
            VBI_PUT(out, conn->rails[i]->link->peer.id);
            VBI_PUT(out, rkey);
        }
    }
    return 0;
}

void vbi_flags_write(const struct vbi_op *op, uint8_t flags, struct vbi_wire *out)
{
    uint32_t far_cards = vbi_op_far_cards(op);
    vbi_put_number(out, flags | (far_cards ? VBI_HAS_FAR_CARDS : 0), 1);
    if (far_cards)
        VBI_PUT(out, far_cards);
}

void vbi_keys_read(struct vbi_wire *in, uint8_t flags, struct vbi_remote *remote)
{
    remote->far_cards = flags & VBI_HAS_FAR_CARDS ? vbi_get_number(in, 4) : 0;
    remote->key_count = 0;
    remote->secret = 0;
    remote->indirect_cards = 0;
    remote->address = in->at < in->end ? vbi_get_number(in, 8) : 0;
    while (in->at < in->end && !in->bad && remote->key_count < VBI_RAILS_MAX) {
        struct vbi_link_key *key = &remote->by_link[remote->key_count++];
        VBI_GET(in, key->link);
        VBI_GET(in, key->rkey);
    }
}

int vbi_access_invalidate(struct vbi_op *op)
{
    for (unsigned i = 0; op->access && i < op->access->count; i++) {
        struct bound_window *bound = &op->access->windows[i];
        if (bound->is_invalidated)
            continue;
        struct vbi_work *work;
        VBI_TRY(vbi_lane_admit(op->conn, bound->rail->link->lanes, false));
        VBI_TRY(vbi_work_take(op->conn, VBI_WORK_MEMORY_WINDOW, &work));
        bound->is_invalidated = true;
        post_awaited(op, bound->rail, work,
                     &(struct vbi_request){.opcode = VBI_INVALIDATE, .window = bound->window});
    }
    return 0;
}

bool vbi_access_use_slices(struct vbi_op *op)
{
    if (!op->access && !create(op, NULL, 0, 0))
        return false;
    op->access->uses_slices = true;
    return true;
}

struct vbi_list *vbi_access_slices(const struct vbi_op *op)
{
    return op->access && op->access->uses_slices ? &op->access->slices : NULL;
}

struct vbi_slice *vbi_slice_add(struct vbi_op *op, uint64_t offset, uint64_t len)
{
    struct vbi_slice *slice = calloc(1, sizeof *slice);
    if (!slice)
        return NULL;
    slice->offset = offset;
    slice->len = len;
    vbi_append(&op->access->slices, &slice->node);
    return slice;
}

static void unpin_slice(struct vbi_slice *slice)
{
    vbi_region_unpin(&slice->own);
    vbi_memlock_give_back(vbi_region_charge(&slice->own));
    slice->own = (struct vbi_region){0};
}

void vbi_slice_free(struct vbi_slice *slice)
{
    unpin_slice(slice);
    vbi_unlist(&slice->node);
    free(slice);
}

bool vbi_slice_pin(const struct vbi_op *op, struct vbi_slice *slice, struct vbi_device *device)
{
    struct vbi_domain *domain = op->conn->worker->domain;
    unsigned rights = op->kind == VBI_OP_RECV ? VBI_ACCESS_WRITE : VBI_ACCESS_READ_ONLY;
    const struct vbi_region own = {.domain = domain,
                                   .base = op->span.base + slice->offset,
                                   .len = slice->len,
                                   .access = rights | VBI_ACCESS_RELAXED};
    size_t charge = vbi_region_charge(&own);
    if (op->is_on_device || charge > vbi_memlock_spare() ||
        !vbi_domain_can_register_whole(domain, own.len))
        return false;
    /* Pinning a huge file to send it must not fill the memory with copies of its pages. */
    if (op->kind != VBI_OP_RECV && !vbi_page_is_own(own.base + own.len / 2))
        return false;
    slice->own = own;
    vbi_memlock_borrow(charge);
    int rc = vbi_region_pin(&slice->own, device);
    if (rc < 0)
        vbi_log("part of a transfer is copied: %s", vb_error());
    if (rc < 0 || vbi_region_has_lost(&slice->own, device))
        unpin_slice(slice);
    return slice->own.len;
}

void vbi_access_pin_source(struct vbi_op *op)
{
    struct vbi_slice *whole =
        op->access || create(op, NULL, 0, 0) ? vbi_slice_add(op, 0, op->len) : NULL;
    if (whole && vbi_slice_pin(op, whole, op->conn->rails[0]->link->device))
        op->region = &whole->own;
    else if (whole)
        vbi_slice_free(whole);
}

static void close_window(struct vbi_access *access, unsigned i, bool is_invalidated)
{
    struct bound_window *bound = &access->windows[i];
    bound->rail->link->transport->close_window(bound->window, is_invalidated);
    *bound = access->windows[--access->count];
}

void vbi_access_close(struct vbi_op *op)
{
    struct vbi_access *access = op->access;
    assert(!op->works);
    op->access = NULL;
    op->region = NULL;
    if (!access)
        return;
    while (access->count)
        close_window(access, 0, access->windows[0].is_invalidated);
    VBI_EACH_SAFE (slice, &access->slices, struct vbi_slice, node)
        vbi_slice_free(slice);
    vbi_region_unpin(&access->own);
    vbi_unlist(&access->node);
    free(access);
}

void vbi_access_forget_rail(const struct vbi_rail *rail)
{
    VBI_EACH (access, &rail->conn->accesses, struct vbi_access, node) {
        for (unsigned i = access->count; i-- > 0;)
            if (access->windows[i].rail == rail)
                close_window(access, i, false);
        /* The transfer may have to wait for a new path, and that path for this memlock. */
        VBI_EACH (slice, &access->slices, struct vbi_slice, node)
            if (access->uses_slices && slice->key.link == rail->link->own.id)
                unpin_slice(slice);
    }
}

static VBI_NEVER_INLINE void register_sink(struct vbi_op *op)
{
    const struct vbi_conn *conn = op->conn;
    if (!op->mem || op->span.iov || op->len < OWN_REGION_MIN ||
        !create(op, op->span.base, op->len, VBI_ACCESS_READ_SINK) ||
        !register_own(op->access, conn->rails[0]))
        return;
    op->region = &op->access->own;
    for (unsigned i = 1; i < rails_to_use(op, op->len, true); i++)
        if (vbi_rail_is_nearest(op, conn->rails[i]))
            register_own(op->access, conn->rails[i]);
}

void vbi_access_choose_sink(struct vbi_op *op)
{
    if (op->region || op->access)
        return;
    if (op->conn->rails[0]->link->device->opens_read_sinks)
        register_sink(op);
    else
        op->region = vbi_op_registration(op);
}
