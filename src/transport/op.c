#include "transport/op.h"

#include "base/copy.h"
#include "transport/conn.h"
#include "transport/inbox.h"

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

void vbi_op_retire(struct vbi_op *op)
{
    struct vbi_conn *conn = op->conn;
    if (op->kind != VBI_OP_NOTICE)
        conn->async_open[op->kind == VBI_OP_RECV]--;
    if (vbi_conn_owes_writable(conn))
        vbi_conn_mark_ready(conn);
    free(op);
    vbi_conn_drop(conn);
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
    struct vbi_msg *loan = op->loan;
    if (op->mem)
        op->mem->users--;
    op->status = status;
    op->is_finished = true;
    if ((op->flags & (VB_ASYNC | VB_QUIET)) == (VB_ASYNC | VB_QUIET) && status == 0)
        vbi_op_retire(op);
    else if (op->flags & VB_ASYNC)
        vbi_append(&op->conn->engine->done, &op->node);
    if (loan)
        vbi_loan_end(loan);
}

void vbi_op_refuse(struct vbi_op *op, int code)
{
    vbi_error_save(&op->conn->refusal, code);
    if (op->conn->sends_for)
        vbi_error_save(&op->conn->sends_for->refusal, code);
    vbi_op_finish(op, code);
}
