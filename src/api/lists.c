/* The public calls for lists: checking the pieces, and merging neighbours. */
#include "api/one_sided.h"

#include <verbena/lists.h>
#include <verbena/transfer.h>

/* A put list stops only between merged pieces, and longer requests would be no faster. */
#define MERGED_MAX VBI_MIB

enum {
    LOCKED_PIECES_MAX = 4096 /* Other threads may use the context while a longer list is copied. */
};

/* Where pieces may lie. */
struct bounds {
    uintptr_t base;
    uint64_t local_len, remote_len;
};

static inline bool fits(uint64_t offset, uint64_t len, uint64_t room)
{
    return len <= room && offset <= room - len;
}

static VBI_COLD int refuse(const vb_piece *piece, size_t index, const struct bounds *bounds)
{
    if (!fits(piece->offset, piece->len, bounds->remote_len))
        return vbi_fail(VB_ERANGE, "bounds",
                        "piece %zu of the list, %" PRIu64 " bytes at offset %" PRIu64
                        ", does not fit: the peer's region is %" PRIu64 " bytes",
                        index, piece->len, piece->offset, bounds->remote_len);
    if (!piece->local || bounds->base == 1)
        return vbi_fail(VB_EINVAL, "argument", "piece %zu of the list has %" PRIu64 " bytes at %s",
                        index, piece->len,
                        piece->local ? "the very end of the address space" : "NULL");
    return vbi_fail(VB_ERANGE, "bounds",
                    "piece %zu of the list, %" PRIu64
                    " bytes at %p, does not lie within the region, which is %" PRIu64
                    " bytes at %p",
                    index, piece->len, piece->local, bounds->local_len, (void *)bounds->base);
}

static int find_bounds(const struct vbi_call *call, const void *key, struct bounds *bounds)
{
    const vb_mem *mem = call->options.mem;
    *bounds = (struct bounds){1, UINTPTR_MAX - 1, vbi_key_region_len(key)}; /* all but NULL */
    if (!mem)
        return 0;
    bounds->base = (uintptr_t)mem->region.base;
    bounds->local_len = mem->region.len;
    if (mem->region.domain == call->ep->ctx->worker.domain)
        return 0;
    return vbi_fail(VB_EINVAL, "argument",
                    "the region belongs to another context; open this one with that as `share`");
}

/* Fill op->offsets and @parts, which have room for @count entries. Empty pieces are left out. */
static int merge(struct vbi_op *op, struct iovec *parts, const vb_piece *pieces, size_t count,
                 struct bounds bounds)
{
    uint64_t *offsets = op->offsets, total = 0, remote_end = 0;
    uintptr_t local_end = 0;
    size_t merged = 0;
    for (size_t i = 0; i < count; i++) {
        vb_piece piece = pieces[i];
        uintptr_t local = (uintptr_t)piece.local;
        if (VBI_UNLIKELY(!fits(piece.offset, piece.len, bounds.remote_len)))
            return refuse(&pieces[i], i, &bounds);
        if (VBI_UNLIKELY(!piece.len))
            continue;
        if (VBI_UNLIKELY(!fits(local - bounds.base, piece.len, bounds.local_len)))
            return refuse(&pieces[i], i, &bounds);
        if (VBI_UNLIKELY(piece.len > VB_MESSAGE_MAX - total))
            return vbi_fail(VB_ELIMIT, "message-size",
                            "one operation moves at most %" PRIu64
                            " bytes, and piece %zu takes the list past that; split it",
                            VB_MESSAGE_MAX, i);
        if (local == local_end && piece.offset == remote_end && merged &&
            parts[merged - 1].iov_len + piece.len <= MERGED_MAX) {
            parts[merged - 1].iov_len += piece.len;
        } else {
            parts[merged] = (struct iovec){piece.local, piece.len};
            offsets[merged++] = piece.offset;
        }
        total += piece.len;
        local_end = local + piece.len;
        remote_end = piece.offset + piece.len;
    }
    op->len = total;
    op->span = (struct vbi_span){.iov = parts, .iov_count = merged};
    return 0;
}

/* This needs no lock. */
static int copy_pieces(struct vbi_op *op, const vb_piece *pieces, size_t count,
                       struct bounds bounds)
{
    if (!(op->offsets = malloc(count * (sizeof *op->offsets + sizeof(struct iovec)))))
        return vbi_no_memory();
    return merge(op, (struct iovec *)(op->offsets + count), pieces, count, bounds);
}

static int copy_unlocked(struct vbi_call *call, const vb_piece *pieces, size_t count,
                         struct bounds bounds)
{
    vb_ctx *ctx = call->ep->ctx;
    vb_mem *mem = call->options.mem;
    if (mem)
        mem->users++;
    vbi_ctx_step_out(ctx);
    int rc = copy_pieces(&call->op, pieces, count, bounds);
    vbi_ctx_step_in(ctx);
    if (mem)
        mem->users--;
    VBI_TRY(rc < 0 ? rc : vbi_ctx_check_open(ctx, call->name));
    if (call->ep->is_closed)
        return vbi_fail(VB_ECANCELED, "closed",
                        "%s ended because another thread closed the endpoint", call->name);
    return 0;
}

static int set_pieces(struct vbi_call *call, const vb_piece *pieces, size_t count, const void *key)
{
    struct vbi_op *op = &call->op;
    struct bounds bounds;
    if (count > VB_LIST_MAX)
        return vbi_fail(VB_ELIMIT, "message-size",
                        "a list has at most %zu pieces, not %zu; split it", VB_LIST_MAX, count);
    if (!count)
        return 0;
    if (!pieces)
        return vbi_fail(VB_EINVAL, "argument", "a list of %zu pieces is at NULL", count);
    VBI_TRY(find_bounds(call, key, &bounds));
    VBI_TRY(vbi_call_admit(call));
    VBI_TRY(count > LOCKED_PIECES_MAX ? copy_unlocked(call, pieces, count, bounds)
                                      : copy_pieces(op, pieces, count, bounds));
    op->mem = call->options.mem;
    if (op->kind == VBI_OP_PUT || !op->len)
        return 0;
    return vbi_mem_check_writable(op->mem, op->span.iov->iov_base, op->span.iov->iov_len);
}

static int run_list(struct vbi_call *call, const vb_piece *pieces, size_t count, const void *key,
                    uint32_t right)
{
    VBI_TRY(vbi_call_remote(call, key, right, 0));
    int rc = set_pieces(call, pieces, count, key);
    if (rc == 0)
        rc = vbi_call_run(call);
    /* An operation that was accepted frees them as it finishes. */
    if (rc < 0)
        free(call->op.offsets);
    return rc;
}

int vb_put_list(vb_ep *ep, const vb_piece *pieces, size_t count, const void *key, const vb_op *op)
{
    VBI_ENTER_EP(ep, "vb_put_list()");
    struct vbi_call call;
    VBI_TRY(
        vbi_call_begin(&call, "vb_put_list()", ep, VBI_OP_PUT, op, VBI_ASYNC_FLAGS | VB_NOTIFY));
    return run_list(&call, pieces, count, key, VB_MEM_PUT);
}

int vb_get_list(vb_ep *ep, const vb_piece *pieces, size_t count, const void *key, const vb_op *op)
{
    VBI_ENTER_EP(ep, "vb_get_list()");
    struct vbi_call call;
    VBI_TRY(vbi_call_begin(&call, "vb_get_list()", ep, VBI_OP_GET, op, VBI_ASYNC_FLAGS));
    return run_list(&call, pieces, count, key, VB_MEM_GET);
}
