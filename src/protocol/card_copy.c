#include "protocol/card_copy.h"

#include "protocol/outcome.h"
#include "transport/device_copy.h"

#define RETRY_NS (20 * VBI_MS)

int vbi_card_copy_check(const struct vbi_op *op)
{
    struct vbi_domain *domain = op->mem->region.domain;
    if (domain->has_copied_by_card)
        return 0;
    int rc = vbi_copy_to_device(&op->mem->region, op->mem->region.base, NULL, 0);
    if (rc == 0)
        domain->has_copied_by_card = true;
    if (rc == 0 || rc == VB_ELIMIT)
        return rc;
    return vbi_fail(VB_ENOTSUP, "device-memory",
                    "short transfers reach device memory through a card's connection to itself, "
                    "and %s. The call did nothing; try again when a port is up, or give a buffer "
                    "in host memory",
                    vb_error());
}

static bool copy_now(struct vbi_op *op, uint64_t offset, const uint8_t *bytes, size_t len)
{
    for (size_t done = 0, run; done < len; done += run) {
        uint8_t *to;
        run = vbi_span_run(&op->span, offset + done, len - done, &to);
        run = vbi_region_run(&op->mem->region, to, run);
        int rc = vbi_copy_to_device(&op->mem->region, to, bytes + done, run);
        if (rc < 0) {
            vbi_error_save(&op->conn->copies.failure,
                           vbi_fail(VB_ESYSTEM, "device-memory",
                                    "bytes from %s are lost, since no card could copy them to "
                                    "device memory: %s",
                                    op->conn->peer, vb_error()));
            return false;
        }
    }
    return true;
}

void vbi_card_copy(struct vbi_op *op, uint64_t offset, const uint8_t *bytes, size_t len)
{
    struct vbi_conn *conn = op->conn;
    struct vbi_card_copies *copies = &conn->copies;
    if (!len || (vbi_list_empty(&copies->owed) && copy_now(op, offset, bytes, len)))
        return;
    op->copies_owed++;
    if (!copies->deadline)
        copies->deadline = vbi_now() + conn->worker->tuning.timeout_ms * VBI_MS;
    vbi_conn_schedule(conn);
    struct vbi_owed_copy *copy = malloc(sizeof *copy + len);
    if (!copy) {
        copies->lacks_memory = true;
        return;
    }
    *copy = (struct vbi_owed_copy){.op = op, .offset = offset, .len = len};
    memcpy(copy->bytes, bytes, len);
    vbi_append(&copies->owed, &copy->node);
}

void vbi_card_copy_finish(struct vbi_op *op)
{
    if (op->copies_owed && vbi_stream_failure(vbi_op_stream(op)))
        vbi_op_refuse(op, vbi_error_raise(&op->conn->copies.failure));
    else
        vbi_op_await_works(op, VBI_OP_DONE);
}

int vbi_card_copies_retry(struct vbi_conn *conn)
{
    struct vbi_card_copies *copies = &conn->copies;
    if (copies->lacks_memory)
        return vbi_no_memory();
    VBI_EACH_SAFE (copy, &copies->owed, struct vbi_owed_copy, node) {
        struct vbi_op *op = copy->op;
        if (!copy_now(op, copy->offset, copy->bytes, copy->len)) {
            if (vbi_now() >= copies->deadline)
                return VB_ESYSTEM;
            vbi_conn_wake_at(conn, vbi_now() + RETRY_NS);
            return 0;
        }
        vbi_unlist(&copy->node);
        free(copy);
        if (!--op->copies_owed && op->state == VBI_OP_AWAITS_CARD)
            vbi_op_await_works(op, op->next_state);
    }
    copies->deadline = 0;
    return 0;
}
