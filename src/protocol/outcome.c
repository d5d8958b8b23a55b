#include "protocol/outcome.h"

#include "protocol/callback.h"
#include "protocol/cause.h"
#include "protocol/counters.h"
#include "protocol/message.h"
#include "protocol/op_pool.h"
#include "protocol/remote_access.h"

static VBI_COLD void drop_owed_copies(const struct vbi_op *op)
{
    VBI_EACH_SAFE (copy, &op->conn->copies.owed, struct vbi_owed_copy, node) {
        if (copy->op == op) {
            vbi_unlist(&copy->node);
            free(copy);
        }
    }
}

static void release_buffer(struct vbi_worker *worker, struct vbi_op *op)
{
    if (op->copies_owed)
        drop_owed_copies(op);
    if (op->is_announced)
        vbi_map_remove(&op->conn->announced, vbi_rts_key(op->id));
    if (op->access)
        vbi_access_close(op);
    if (op->mem)
        op->mem->users--;
    if (op->loan)
        vbi_loan_end(op->loan);
    if (!vbi_listed(&op->open_node))
        return;
    vbi_unlist(&op->index_node);
    vbi_op_drop_buffer(worker, op);
}

static bool relies_on(const struct vbi_op *op, const vb_mem *mem)
{
    /* One that names another registration of these bytes needs only that they stay mapped. */
    if (op->mem && (op->mem == mem || !mem->region.mapped_len))
        return false;
    bool overlaps = vbi_region_overlaps(&mem->region, op->span.base, op->span.len);
    for (size_t i = 0; i < op->span.iov_count && !overlaps; i++)
        overlaps =
            vbi_region_overlaps(&mem->region, op->span.iov[i].iov_base, op->span.iov[i].iov_len);
    return overlaps;
}

unsigned vbi_ops_relying_on(const struct vbi_worker *worker, const vb_mem *mem)
{
    unsigned count = 0;
    VBI_EACH (op, &worker->open_ops, struct vbi_op, open_node)
        count += relies_on(op, mem);
    return count;
}

void vbi_op_retire(struct vbi_op *op)
{
    struct vbi_conn *conn = op->conn;
    if (op->kind != VBI_OP_NOTICE)
        conn->events.async_open[vbi_op_open_kind(op)]--;
    vbi_flushes_of(conn)->untold -= op->is_untold_failure;
    if (vbi_conn_owes_writable(conn))
        vbi_conn_mark_ready(conn);
    if (VBI_UNLIKELY(op->cause))
        free(op->cause);
    if (op->is_pooled)
        vbi_op_pool_clear_and_put(conn->worker, op);
    else
        free(op);
    vbi_conn_drop(conn);
}

/* An internal receive has declined a message, or filled one that was taken in. */
static void finish_internal(struct vbi_op *op, int status)
{
    if (op->loan && status == 0) {
        op->loan->type = VBI_EAGER;
        vbi_conn_mark_ready(op->conn);
        vbi_conn_schedule(op->conn); /* A receive may wait for it. */
    }
    free(op);
}

/* If the stream has failed, nobody knows which of the bytes that were posted have arrived. */
static VBI_NEVER_INLINE void finish_list(struct vbi_op *op, int status)
{
    struct vbi_stream *stream = vbi_op_stream(op);
    op->is_stopped_put_list =
        op->kind == VBI_OP_PUT && status && status == op->stop_code && !vbi_stream_failure(stream);
    if (op->is_stopped_put_list)
        stream->sent += op->issued;
    free(op->offsets);
    op->offsets = NULL;
}

void vbi_op_finish(struct vbi_op *op, int status)
{
    struct vbi_conn *conn = op->conn;
    assert(op->state != VBI_OP_DONE && !op->works);
    vbi_unlist(&op->node);
    if (status == 0)
        vbi_count_op(op);
    if (op->is_internal) {
        finish_internal(op, status);
        return;
    }
    if (VBI_UNLIKELY(op->flags & VB_TAGGED) && op->state == VBI_OP_EXPECTED)
        vbi_tag_receive_remove(&op->posted);
    if (vbi_listed(&op->flush_node)) {
        vbi_unlist(&op->flush_node);
        struct vbi_op *next = VBI_FIRST(&vbi_flushes_of(conn)->order, struct vbi_op, flush_node);
        if (next && next->state == VBI_OP_AWAITS_RECEIVES)
            vbi_conn_schedule(next->conn);
    }
    release_buffer(conn->worker, op);
    if (VBI_UNLIKELY(op->offsets))
        finish_list(op, status);
    if (VBI_UNLIKELY(op->allocated) && status == 0)
        *op->allocated = op->span.base;
    else if (VBI_UNLIKELY(op->allocated))
        free(op->span.base);
    op->status = status;
    op->state = VBI_OP_DONE;
    if (!(op->flags & VB_ASYNC)) {
        if (VBI_UNLIKELY(op->callback))
            vbi_callback_schedule(conn->worker, op->callback);
        return;
    }
    if (op->flags & VB_QUIET && status == 0) {
        vbi_op_retire(op);
        return;
    }
    vbi_append(&conn->events.done, &op->node);
    conn->events.done_count++;
    conn->events.receives_done += op->kind == VBI_OP_RECV;
    vbi_conn_mark_ready(conn);
}

void vbi_op_conclude(struct vbi_op *op, int status)
{
    if (status < 0 && op->flags & VB_ASYNC)
        op->cause = vbi_cause_create(op->conn);
    else if (status < 0 && op->refusal)
        vbi_error_save(op->refusal, status);
    vbi_op_finish(op, status);
}

/* flush.h says which failures later flushes report. */
static void tell_flushes(struct vbi_op *op, int code)
{
    struct vbi_flushes *flushes = vbi_flushes_of(op->conn);
    if (op->kind == VBI_OP_FLUSH || (op->kind == VBI_OP_RECV && !(op->flags & VB_QUIET)) ||
        flushes->has_hole)
        return;
    vbi_error_save(&flushes->failure, code);
    /* Multicast promises no delivery, so its stream may have holes. */
    flushes->has_hole =
        (op->kind == VBI_OP_SEND || op->kind == VBI_OP_PUT) && !op->conn->is_multicast;
    op->is_untold_failure = true;
    flushes->untold++;
}

int vbi_op_refuse(struct vbi_op *op, int code)
{
    vbi_error_save(&op->conn->refusal, code);
    if (op->conn->sends_for)
        vbi_error_save(&op->conn->sends_for->refusal, code);
    if (op->flags & VB_ASYNC)
        tell_flushes(op, code);
    vbi_op_conclude(op, code);
    return 0;
}

int vbi_op_await_works(struct vbi_op *op, enum vbi_op_state state)
{
    if (op->works || (VBI_UNLIKELY(op->copies_owed) && state == VBI_OP_DONE)) {
        op->next_state = state;
        vbi_op_enter(op, VBI_OP_AWAITS_CARD);
    } else if (state == VBI_OP_DONE) {
        vbi_op_finish(op, op->stop_code);
    } else {
        vbi_op_enter(op, state);
        vbi_conn_schedule(op->conn);
    }
    return 0;
}
