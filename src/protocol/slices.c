#include "protocol/slices.h"

#include "protocol/control.h"
#include "protocol/eager.h"
#include "protocol/rail_choice.h"

/* A shorter slice would not pay for its registration. A longer one keeps the other rails idle. */
#define SLICE_MIN (512 * VBI_KIB)
#define SLICE_MAX (4 * VBI_MIB)
#define MESSAGE_MIN (8 * SLICE_MIN)

enum {
    /* A DATA waits behind the main rail's writes, so the sender posts few and knows of more. */
    WRITES_ON_RAIL = 2,
    SLICES_FOR_RAIL = 4,
    SLICES_MAX = SLICES_FOR_RAIL * VBI_RAILS_MAX
};

bool vbi_may_slice(const struct vbi_op *op)
{
    const struct vbi_worker *worker = op->conn->worker;
    return op->len >= VBI_MAX(MESSAGE_MIN, worker->tuning.zero_copy_bytes) && !op->span.iov &&
           !op->is_internal && vbi_domain_can_register_whole(worker->domain, SLICE_MAX) &&
           vbi_memlock_spare() >= SLICE_MIN;
}

static struct vbi_slice *first_slice(const struct vbi_op *op)
{
    return VBI_FIRST(vbi_access_slices(op), struct vbi_slice, node);
}

static uint64_t sliced_bytes(const struct vbi_op *op)
{
    const struct vbi_list *slices = vbi_access_slices(op);
    const struct vbi_slice *last = slices ? VBI_LAST(slices, struct vbi_slice, node) : NULL;
    return last ? last->offset + last->len : op->issued;
}

/* The receiver */

static struct vbi_rail *least_loaded_rail(const struct vbi_op *op, uint64_t len)
{
    struct vbi_conn *conn = op->conn;
    struct vbi_rail *best = NULL;
    uint64_t best_ns = UINT64_MAX;
    conn->next_rail++;
    for (unsigned i = 0; i < conn->rail_count; i++) {
        struct vbi_rail *rail = conn->rails[(conn->next_rail + i) % conn->rail_count];
        uint64_t bytes = len;
        VBI_EACH (slice, vbi_access_slices(op), struct vbi_slice, node)
            bytes += slice->key.link == rail->link->own.id ? slice->len : 0;
        uint64_t ns = vbi_link_ns(rail->link, bytes);
        if (ns < best_ns && vbi_rail_is_nearest(op, rail)) {
            best = rail;
            best_ns = ns;
        }
    }
    return best;
}

/* All rails get as many, so that they finish together. */
static uint64_t slice_length(const struct vbi_op *op, uint64_t pinned)
{
    unsigned rails = op->conn->rail_count;
    uint64_t most = VBI_MIN(op->len, pinned + vbi_memlock_spare()) / rails / SLICES_FOR_RAIL;
    most = VBI_CLAMP(most, SLICE_MIN, SLICE_MAX);
    uint64_t rounds = (op->len + rails * most - 1) / (rails * most);
    uint64_t len = VBI_ROUND_UP((op->len + rails * rounds - 1) / (rails * rounds), 4 * VBI_KIB);
    return VBI_MIN(len, op->len - sliced_bytes(op));
}

static int send_cts(const struct vbi_op *op, const struct vbi_slice *slice,
                    const struct vbi_rail *rail)
{
    uint8_t body[4 + 8 + VBI_KEYS_MAX_BYTES];
    struct vbi_wire out = vbi_writer(body, sizeof body);
    VBI_PUT(&out, op->id);
    vbi_put_number(&out, slice->len, VBI_LENGTH_BYTES);
    vbi_put_number(&out, VBI_IS_SLICE, 1);
    if (slice->has_key) {
        vbi_put_number(&out, (uintptr_t)slice->own.base, 8);
        VBI_PUT(&out, rail->link->peer.id);
        VBI_PUT(&out, slice->key.rkey);
    }
    return vbi_send_control(op->conn, VBI_CTS, body, out.at - body);
}

int vbi_slices_ask(struct vbi_op *op)
{
    struct vbi_conn *conn = op->conn;
    uint64_t pinned = 0;
    unsigned count = 0;
    VBI_EACH (slice, vbi_access_slices(op), struct vbi_slice, node) {
        pinned += slice->has_key ? slice->len : 0;
        count++;
    }
    for (; sliced_bytes(op) < op->len && count < SLICES_FOR_RAIL * conn->rail_count; count++) {
        uint64_t offset = sliced_bytes(op), len = slice_length(op, pinned);
        struct vbi_rail *rail = least_loaded_rail(op, len);
        struct vbi_slice *slice = vbi_slice_add(op, offset, len);
        if (!slice)
            return vbi_no_memory();
        slice->has_key = conn->rail_count > 1 && vbi_slice_pin(op, slice, rail->link->device);
        if (slice->has_key) {
            slice->key = (struct vbi_link_key){rail->link->own.id,
                                               slice->own.on[rail->link->device->index].rkey};
            pinned += len;
        } else if (count) { /* An earlier one will give its share of the memlock back. */
            vbi_slice_free(slice);
            break;
        } else {
            slice->len = VBI_MIN(SLICE_MAX, op->len - offset);
        }
        int rc = send_cts(op, slice, rail);
        if (rc < 0) {
            vbi_slice_free(slice);
            return rc;
        }
        op->end = first_slice(op)->offset + first_slice(op)->len;
    }
    return 0;
}

/* The sender */

int vbi_slices_on_cts(struct vbi_op *op, uint64_t len)
{
    const struct vbi_list *slices = vbi_access_slices(op);
    uint64_t offset = sliced_bytes(op);
    /* A message goes all in slices, or in none. */
    if (op->span.iov || (op->issued && !slices) || len > VBI_MIN(SLICE_MAX, op->len - offset) ||
        (slices && vbi_list_count(slices) >= SLICES_MAX))
        return vbi_violation(op->conn, "it asked for a slice that cannot be sent");
    struct vbi_slice *slice = vbi_access_use_slices(op) ? vbi_slice_add(op, offset, len) : NULL;
    if (!slice)
        return vbi_no_memory();
    slice->has_key = op->remote.key_count;
    slice->key = op->remote.by_link[0];
    slice->address = op->remote.address;
    return 0;
}

static struct vbi_rail *rail_of(const struct vbi_conn *conn, const struct vbi_slice *slice)
{
    for (unsigned i = 0; i < conn->rail_count && slice->has_key; i++)
        if (conn->rails[i]->link->own.id == slice->key.link)
            return conn->rails[i];
    return NULL;
}

/* Returns false while its write is in flight, or is yet to be posted. */
static bool settle(struct vbi_op *op, struct vbi_slice *slice)
{
    const struct vbi_rail *rail = rail_of(op->conn, slice);
    uint64_t completed = rail ? rail->link->lanes[0].queue->completed : 0;
    bool is_lost = !rail || (slice->is_posted && (completed ^ slice->id) >> VBI_QUEUE_ID_SHIFT);
    if (!is_lost && (!slice->is_posted || completed <= slice->id))
        return false;
    op->end = slice->offset + slice->len;
    op->issued = is_lost ? op->issued : op->end;
    slice->has_key = false;
    return true;
}

static int end_slices(struct vbi_op *op)
{
    for (struct vbi_slice *slice; (slice = first_slice(op)) && settle(op, slice);) {
        VBI_TRY(vbi_fragments_send(op, VBI_DATA));
        vbi_slice_free(slice);
    }
    return 0;
}

static struct vbi_region *source_of(struct vbi_op *op, struct vbi_slice *slice,
                                    struct vbi_device *device)
{
    uint8_t *bytes = op->span.base + slice->offset;
    if (op->region && vbi_region_run(op->region, bytes, slice->len) == slice->len)
        return vbi_region_part(op->region, bytes);
    return vbi_slice_pin(op, slice, device) ? &slice->own : NULL;
}

static int post_write(struct vbi_op *op, struct vbi_slice *slice, struct vbi_rail *rail,
                      struct vbi_region *source)
{
    struct vbi_work *work;
    VBI_TRY(vbi_work_take(op->conn, VBI_WORK_WRITE, &work));
    work->region = source;
    work->user_bytes = op->span.base + slice->offset;
    work->user_len = slice->len;
    work->offset = slice->offset;
    slice->id = rail->link->lanes[0].queue->posted;
    slice->is_posted = true;
    vbi_work_begin(work, op, &vbi_op_stream(op)->works_open);
    vbi_work_post(work, rail,
                  &(struct vbi_request){
                      .opcode = VBI_WRITE, .address = slice->address, .rkey = slice->key.rkey});
    return 0;
}

static int write_slices(struct vbi_op *op)
{
    bool follows_write = false; /* whose completion will bring another turn */
    VBI_EACH (slice, vbi_access_slices(op), struct vbi_slice, node) {
        struct vbi_rail *rail = rail_of(op->conn, slice);
        if (rail && !slice->is_posted && (!follows_write || rail->works_open < WRITES_ON_RAIL) &&
            vbi_lane_admit(op->conn, rail->link->lanes, false) == 0) {
            struct vbi_region *source = source_of(op, slice, rail->link->device);
            if (!source && follows_write)
                break;
            slice->has_key = source;
            VBI_TRY(source ? post_write(op, slice, rail, source) : 0);
        }
        follows_write |= slice->has_key && slice->is_posted;
    }
    return 0;
}

int vbi_slices_send(struct vbi_op *op)
{
    int rc = end_slices(op);
    VBI_TRY(rc == VB_EAGAIN ? 0 : rc);
    VBI_TRY(write_slices(op));
    rc = end_slices(op); /* The first may have turned out to need copying. */
    VBI_TRY(rc == VB_EAGAIN ? 0 : rc);
    return first_slice(op) ? vbi_conn_block(op->conn) : 0;
}
