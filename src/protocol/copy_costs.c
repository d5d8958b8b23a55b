#include "protocol/copy_costs.h"

#include "protocol/remote_access.h"
#include "protocol/rma.h"

/* Nothing is sent while a message is being pinned, so what is in flight must last that long. */
#define PINNED_MIN (512 * VBI_KIB)
#define PINNED_MAX (4 * VBI_MIB)

enum {
    DOORBELL_NS = 1000, /* what posting may take on a card, whatever the length */
    LEAST_COST = 20000, /* No copy is much faster than this, so a cheaper read needs no trial. */
    LEAST_RISE = 1000,
    TIMED_MIN = 4096, /* bytes */
    READ_EVERY = 128, /* of the messages that could go in frames, to see if that still pays */
    TIME_COPY_EVERY = 8,
    PAUSE_MIN = 8, /* messages that are copied after a slow registration */
    PAUSE_MAX = 4096,
};

/* After a failover, another card would lack the registration. */
static bool may_pin(const struct vbi_op *op)
{
    const struct vbi_conn *conn = op->conn;
    return op->len >= VBI_MAX(PINNED_MIN, conn->worker->tuning.zero_copy_bytes) &&
           op->len <= PINNED_MAX && !op->issued && !op->region && !op->span.iov &&
           conn->worker->domain->device_count == 1 && !vbi_rail_is_on_host(conn->rails[0]) &&
           vbi_op_stream(op)->rendezvous_open > 1;
}

void vbi_pin_if_cheaper(struct vbi_op *op)
{
    struct vbi_bounces *bounces = &op->conn->worker->bounces;
    if (!may_pin(op))
        return;
    if (bounces->pin_pause) {
        bounces->pin_pause--;
        return;
    }
    int64_t start = vbi_now();
    vbi_access_pin_source(op);
    int64_t ns = (vbi_now() - start) * 3 / 2; /* with what deregistering will take */
    if (op->region && ns < (int64_t)(LEAST_COST * op->len / VBI_MIB))
        bounces->pin_gap = 0;
    else
        bounces->pin_pause = bounces->pin_gap =
            VBI_CLAMP(2 * bounces->pin_gap, PAUSE_MIN, PAUSE_MAX);
}

/* It rises slowly, since a sample may include a time when another thread had the processor. */
static uint32_t updated(uint32_t cost, int64_t ns, uint64_t len)
{
    uint64_t sample = (uint64_t)VBI_CLAMP(ns, 0, UINT32_MAX) * VBI_MIB / len;
    return VBI_MIN(VBI_MIN(sample, UINT32_MAX / 2), cost + cost / 4 + LEAST_RISE);
}

/* A read needs nothing of the sender. One that has sent more is likely to be at hand. */
static bool is_in_stream(const struct vbi_op *op)
{
    const struct vbi_conn *conn = op->conn;
    return VBI_NEXT(&conn->ops[VBI_OP_READING], op, struct vbi_op, node) ||
           !vbi_list_empty(&conn->ops[VBI_OP_OWES_CTS]) ||
           !vbi_list_empty(&conn->ops[VBI_OP_AWAITS_DATA]) ||
           !vbi_list_empty(&conn->streams[VBI_USER_STREAM].unexpected) ||
           !vbi_list_empty(&conn->tags.large);
}

/* Frames take one rail, and shm makes this choice for itself. */
static bool has_choice(const struct vbi_op *op)
{
    return op->conn->rail_count == 1 && op->stream == VBI_USER_STREAM && !op->issued &&
           op->len >= TIMED_MIN && !vbi_rail_is_on_host(op->conn->rails[0]);
}

bool vbi_prefers_frames(const struct vbi_op *op)
{
    struct vbi_read_costs *costs = &op->conn->rails[0]->read_costs;
    return costs->read > VBI_MAX(LEAST_COST, costs->copy + costs->copy / 4) && has_choice(op) &&
           is_in_stream(op) && ++costs->choices % READ_EVERY;
}

int vbi_read_timed(struct vbi_op *op)
{
    if (!has_choice(op) || op->conn->worker->has_more)
        return vbi_rma_issue(op, VBI_WORK_READ);
    struct vbi_read_costs *costs = &op->conn->rails[0]->read_costs;
    int64_t start = vbi_now();
    VBI_TRY(vbi_rma_issue(op, VBI_WORK_READ));
    costs->read = updated(costs->read, vbi_now() - start - DOORBELL_NS, op->len);
    costs->copy -= costs->copy / READ_EVERY; /* So frames get another trial in time. */
    return 0;
}

void vbi_copy_timed(struct vbi_op *op, const uint8_t *bytes, size_t len)
{
    struct vbi_read_costs *costs = op->conn->rail_count ? &op->conn->rails[0]->read_costs : NULL;
    bool is_timed = costs && costs->read > LEAST_COST && len >= TIMED_MIN &&
                    costs->copies++ % TIME_COPY_EVERY == 0;
    int64_t start = is_timed ? vbi_now() : 0;
    vbi_span_write(&op->span, op->issued, bytes, len);
    if (is_timed)
        costs->copy = updated(costs->copy, vbi_now() - start, len);
}
