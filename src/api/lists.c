/* The public calls for lists: checking the pieces, and merging neighbours. */
#include "api/device_buffers.h"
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

/* The copy of a list, as far as it has been made. */
struct copy {
    struct iovec *parts;
    uint64_t *offsets;
    size_t count;
    uint64_t total;
    uint64_t longest; /* of its pieces of up to MERGED_MAX bytes */
};

/* Check the piece with this @index, and add it or merge it with the last. It may be empty. */
static int add_piece(struct copy *copy, vb_piece piece, size_t index, const struct bounds *bounds)
{
    if (!fits(piece.offset, piece.len, bounds->remote_len))
        return refuse(&piece, index, bounds);
    if (!piece.len)
        return 0;
    if (!fits((uintptr_t)piece.local - bounds->base, piece.len, bounds->local_len))
        return refuse(&piece, index, bounds);
    if (piece.len > VB_MESSAGE_MAX - copy->total)
        return vbi_fail(VB_ELIMIT, "message-size",
                        "one operation moves at most %" PRIu64
                        " bytes, and piece %zu takes the list past that; split it",
                        VB_MESSAGE_MAX, index);
    copy->total += piece.len;
    if (piece.len <= MERGED_MAX)
        copy->longest = VBI_MAX(copy->longest, piece.len);
    struct iovec *last = copy->count ? &copy->parts[copy->count - 1] : NULL;
    if (last && piece.local == (uint8_t *)last->iov_base + last->iov_len &&
        piece.offset == copy->offsets[copy->count - 1] + last->iov_len &&
        last->iov_len + piece.len <= MERGED_MAX) {
        last->iov_len += piece.len;
    } else {
        copy->parts[copy->count] = (struct iovec){piece.local, piece.len};
        copy->offsets[copy->count++] = piece.offset;
    }
    return 0;
}

/*
 * Add pieces for as long as a cheaper check will do, and give how many. Each must be no longer than
 * one that has been accepted, and start where that one would fit too. It must not merge.
 */
static VBI_NEVER_INLINE size_t add_plain_pieces(struct copy *copy, const vb_piece *pieces,
                                                size_t count, const struct bounds *bounds)
{
    const uint64_t base = bounds->base, longest = copy->longest;
    const uint64_t local_max = bounds->local_len - longest;
    const uint64_t offset_max = bounds->remote_len - longest;
    struct iovec *parts = &copy->parts[copy->count];
    uint64_t *offsets = &copy->offsets[copy->count], total = copy->total;
    uint64_t remote_end = offsets[-1] + parts[-1].iov_len;
    size_t i;
    count = VBI_MIN(count, (VB_MESSAGE_MAX - total) / MERGED_MAX);
#pragma GCC unroll 8
    for (i = 0; i < count; i++) {
        const vb_piece piece = pieces[i];
        if (piece.len - 1 >= longest || piece.offset > offset_max ||
            (uintptr_t)piece.local - base > local_max)
            break;
        if (VBI_UNLIKELY(piece.offset == remote_end) &&
            piece.local == (uint8_t *)(parts + i)[-1].iov_base + (parts + i)[-1].iov_len)
            break;
        parts[i] = (struct iovec){piece.local, piece.len};
        offsets[i] = piece.offset;
        remote_end = piece.offset + piece.len;
        total += piece.len;
    }
    copy->count += i;
    copy->total = total;
    return i;
}

/* This needs no lock. */
static int copy_pieces(struct vbi_op *op, const vb_piece *pieces, size_t count,
                       struct bounds bounds)
{
    if (!(op->offsets = malloc(count * (sizeof *op->offsets + sizeof(struct iovec)))))
        return vbi_no_memory();
    struct copy copy = {.parts = (struct iovec *)(op->offsets + count), .offsets = op->offsets};
    for (size_t i = 0; i < count;) {
        size_t before = copy.count;
        VBI_TRY(add_piece(&copy, pieces[i], i, &bounds));
        i++;
        if (copy.count > before)
            i += add_plain_pieces(&copy, pieces + i, count - i, &bounds);
    }
    op->len = copy.total;
    op->span = (struct vbi_span){.iov = copy.parts, .iov_count = copy.count};
    return 0;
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
    VBI_TRY(call->ep->conn.checks_up_to ? vbi_op_find_device_memory(op, call->ep) : 0);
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
