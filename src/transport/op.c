#include "transport/op.h"

#include "base/copy.h"
#include "transport/conn.h"
#include "transport/flush.h"
#include "transport/inbox.h"
#include "transport/remote_access.h"

#include <stdlib.h>

static void copy_list(struct vbi_span *span, uint64_t offset, uint8_t *flat, size_t len,
                      bool into_list)
{
    if (offset < span->at_offset)
        span->at = span->at_offset = 0;
    while (len) {
        const struct iovec *part = &span->iov[span->at];
        size_t skip = offset - span->at_offset;
        if (skip >= part->iov_len) {
            span->at_offset += part->iov_len;
            span->at++;
            continue;
        }
        uint8_t *listed = (uint8_t *)part->iov_base + skip;
        size_t count = VBI_MIN(len, part->iov_len - skip);
        vbi_copy(into_list ? listed : flat, into_list ? flat : listed, count);
        flat += count;
        offset += count;
        len -= count;
    }
}

void vbi_span_read(struct vbi_span *span, uint64_t offset, void *to, size_t len)
{
    if (span->iov)
        copy_list(span, offset, to, len, false);
    else if (len)
        vbi_copy(to, span->base + offset, len);
}

void vbi_span_write(struct vbi_span *span, uint64_t offset, const void *from, size_t len)
{
    if (span->iov)
        copy_list(span, offset, (uint8_t *)from, len, true);
    else if (len && span->base)
        vbi_copy(span->base + offset, from, len);
}

void vbi_op_hold_buffer(struct vbi_engine *engine, struct vbi_op *op)
{
    pthread_mutex_lock(&engine->open_lock);
    vbi_append(&engine->open_ops, &op->open_node);
    pthread_mutex_unlock(&engine->open_lock);
}

static void release_buffer(struct vbi_engine *engine, struct vbi_op *op)
{
    if (op->windows || op->own_region)
        vbi_access_revoke(op);
    if (op->mem)
        op->mem->users--;
    if (!vbi_listed(&op->open_node))
        return;
    pthread_mutex_lock(&engine->open_lock);
    vbi_unlist(&op->open_node);
    pthread_mutex_unlock(&engine->open_lock);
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

unsigned vbi_ops_relying_on(const vb_mem *mem)
{
    struct vbi_domain *domain = mem->region.domain;
    unsigned count = 0;
    pthread_mutex_lock(&domain->lock);
    VBI_EACH (engine, &domain->engines, struct vbi_engine, domain_node) {
        pthread_mutex_lock(&engine->open_lock);
        VBI_EACH (op, &engine->open_ops, struct vbi_op, open_node)
            count += relies_on(op, mem);
        pthread_mutex_unlock(&engine->open_lock);
    }
    pthread_mutex_unlock(&domain->lock);
    return count;
}

void vbi_op_retire(struct vbi_op *op)
{
    struct vbi_conn *conn = op->conn;
    if (op->kind != VBI_OP_NOTICE)
        conn->async_open[op->kind == VBI_OP_RECV]--;
    if (op->is_untold_failure)
        vbi_flush_forget_failure(op);
    if (vbi_conn_owes_writable(conn))
        vbi_conn_mark_ready(conn);
    free(op);
    vbi_conn_drop(conn);
}

static void queue_event(struct vbi_conn *conn, struct vbi_op *op)
{
    vbi_append(&conn->events.done, &op->node);
    conn->events.done_count++;
    conn->events.receives_done += op->kind == VBI_OP_RECV;
    vbi_conn_mark_ready(conn);
}

void vbi_op_finish(struct vbi_op *op, int status)
{
    vbi_unlist(&op->node);
    if (op->is_helper) {
        struct vbi_msg *filled = op->loan;
        free(op);
        if (filled && status == 0)
            vbi_inbox_filled(filled);
        return;
    }
    struct vbi_conn *conn = op->conn;
    struct vbi_msg *loan = op->loan;
    struct vbi_op *flush = vbi_listed(&op->quiet_node) ? vbi_flush_unlist(op) : NULL;
    release_buffer(conn->engine, op);
    op->status = status;
    op->is_finished = true;
    if ((op->flags & (VB_ASYNC | VB_QUIET)) == (VB_ASYNC | VB_QUIET) && status == 0)
        vbi_op_retire(op);
    else if (op->flags & VB_ASYNC)
        queue_event(conn, op);
    if (flush)
        vbi_flush_finish(flush);
    if (loan)
        vbi_loan_end(loan);
}

void vbi_op_refuse(struct vbi_op *op, int code)
{
    vbi_error_save(&op->conn->refusal, code);
    if (op->conn->sends_for)
        vbi_error_save(&op->conn->sends_for->refusal, code);
    if (op->flags & VB_ASYNC)
        vbi_flush_note_failure(op, code);
    vbi_op_finish(op, code);
}
