/* The public calls for one-sided operations. */
#include "api/one_sided.h"

#include <verbena/transfer.h>

enum {
    WORD_BYTES = 8
};

int vbi_call_remote(struct vbi_call *call, const void *key, uint32_t right, uint64_t offset)
{
    if (call->ep->kind)
        return vbi_fail(VB_ENOTSUP, "unsupported",
                        "a multicast endpoint has no puts, gets or atomics");
    if (!key)
        return vbi_fail(VB_EINVAL, "key",
                        "the key is NULL; pass what the peer's vb_mem_key() gave");
    return vbi_key_locate(key, right, offset, call->op.len, &call->op.remote, &call->op.owner);
}

static int run_one_sided(struct vbi_call *call, const void *buf, size_t len, const void *key,
                         uint32_t right, uint64_t offset)
{
    VBI_TRY(vbi_call_buffer(call, buf, len));
    VBI_TRY(vbi_call_remote(call, key, right, offset));
    return vbi_call_run(call);
}

int vb_put(vb_ep *ep, const void *buf, size_t len, const void *key, uint64_t offset,
           const vb_op *op)
{
    VBI_ENTER_EP(ep, "vb_put()");
    struct vbi_call call;
    VBI_TRY(vbi_call_begin(&call, "vb_put()", ep, VBI_OP_PUT, op,
                           VBI_ASYNC_FLAGS | VB_IOV | VB_NOTIFY));
    return run_one_sided(&call, buf, len, key, VB_MEM_PUT, offset);
}

int vb_get(vb_ep *ep, void *buf, size_t len, const void *key, uint64_t offset, const vb_op *op)
{
    VBI_ENTER_EP(ep, "vb_get()");
    struct vbi_call call;
    VBI_TRY(vbi_call_begin(&call, "vb_get()", ep, VBI_OP_GET, op, VBI_ASYNC_FLAGS | VB_IOV));
    return run_one_sided(&call, buf, len, key, VB_MEM_GET, offset);
}

static int run_atomic(struct vbi_call *call, uint64_t operand, uint64_t *old, const void *key,
                      uint64_t offset)
{
    call->op.operand = operand;
    call->op.len = WORD_BYTES;
    call->op.span = (struct vbi_span){.base = (uint8_t *)old, .len = old ? WORD_BYTES : 0};
    VBI_TRY(vbi_mem_check_writable(call->options.mem, old, call->op.span.len));
    VBI_TRY(vbi_call_remote(call, key, VB_MEM_ATOMIC, offset));
    if (call->op.remote.address % WORD_BYTES)
        return vbi_fail(VB_EINVAL, "alignment",
                        "an atomic's word must lie at a multiple of 8, and offset %" PRIu64
                        " of the region is %" PRIu64 " bytes past one",
                        offset, call->op.remote.address % WORD_BYTES);
    return vbi_call_run(call);
}

int vb_fetch_add(vb_ep *ep, uint64_t addend, uint64_t *old, const void *key, uint64_t offset,
                 const vb_op *op)
{
    VBI_ENTER_EP(ep, "vb_fetch_add()");
    struct vbi_call call;
    VBI_TRY(vbi_call_begin(&call, "vb_fetch_add()", ep, VBI_OP_FETCH_ADD, op, VBI_ASYNC_FLAGS));
    return run_atomic(&call, addend, old, key, offset);
}

int vb_compare_swap(vb_ep *ep, uint64_t expected, uint64_t desired, uint64_t *old, const void *key,
                    uint64_t offset, const vb_op *op)
{
    VBI_ENTER_EP(ep, "vb_compare_swap()");
    struct vbi_call call;
    VBI_TRY(
        vbi_call_begin(&call, "vb_compare_swap()", ep, VBI_OP_COMPARE_SWAP, op, VBI_ASYNC_FLAGS));
    call.op.desired = desired;
    return run_atomic(&call, expected, old, key, offset);
}

int vb_flush(vb_ep *ep, const vb_op *op)
{
    VBI_ENTER_EP(ep, "vb_flush()");
    struct vbi_call call;
    VBI_TRY(vbi_call_begin(&call, "vb_flush()", ep, VBI_OP_FLUSH, op, VB_ASYNC | VB_QUIET));
    return vbi_call_run(&call);
}
