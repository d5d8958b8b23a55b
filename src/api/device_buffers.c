#include "api/device_buffers.h"

#include "protocol/card_copy.h"

int vbi_check_not_on_device(struct vbi_domain *domain, const void *buf, size_t len,
                            const char *call)
{
    if (!buf || !vbi_device_index_overlaps(&domain->device_index, buf, len))
        return 0;
    return vbi_fail(VB_ENOTSUP, "device-memory",
                    "%s would use the %zu bytes at %p with the processor, which cannot reach "
                    "device memory. The call did nothing; give a buffer in host memory",
                    call, len, buf);
}

/* The least range that has all the buffers. */
static struct iovec hull_of(const struct iovec *parts, size_t count)
{
    uintptr_t start = UINTPTR_MAX, end = 0;
    for (const struct iovec *part = parts; part < parts + count; part++) {
        uintptr_t base = (uintptr_t)part->iov_base;
        if (!part->iov_len)
            continue;
        start = VBI_MIN(start, base);
        end = VBI_MAX(end, base + VBI_MIN(part->iov_len, UINTPTR_MAX - base));
    }
    return (struct iovec){(void *)start, end - start};
}

static int find_region(struct vbi_op *op, struct vbi_device_index *index)
{
    const struct iovec only = {op->span.base, op->span.len};
    const struct iovec *parts = op->span.iov ? op->span.iov : &only;
    size_t count = op->span.iov ? op->span.iov_count : 1;
    struct iovec hull = hull_of(parts, count);
    if (!vbi_device_index_overlaps(index, hull.iov_base, hull.iov_len) ||
        (op->mem = vbi_device_index_find(index, hull.iov_base, hull.iov_len)))
        return 0;
    for (const struct iovec *part = parts; part < parts + count; part++) {
        if (!vbi_device_index_overlaps(index, part->iov_base, part->iov_len))
            continue;
        if (!vbi_device_index_find(index, part->iov_base, part->iov_len))
            return vbi_fail(VB_ERANGE, "bounds",
                            "the %zu bytes at %p lie only partly within a region of device memory",
                            part->iov_len, part->iov_base);
        return vbi_fail(VB_ENOTSUP, "device-memory",
                        "the buffer at %p is in a region of device memory, and others of the call "
                        "are not in that region; make one call for each region",
                        part->iov_base);
    }
    return 0;
}

/* A get lands in a bounce buffer where reads would open their sink to the peer. */
static bool may_need_copy(const struct vbi_op *op, const struct vbi_domain *domain)
{
    for (unsigned i = 0; op->kind == VBI_OP_GET && i < domain->device_count; i++)
        if (domain->devices[i]->opens_read_sinks)
            return true;
    return op->kind == VBI_OP_RECV;
}

int vbi_op_find_device_memory(struct vbi_op *op, const vb_ep *ep)
{
    struct vbi_domain *domain = ep->conn.worker->domain;
    if (!op->len) {
        op->mem = NULL;
        return 0;
    }
    VBI_TRY(op->mem ? 0 : find_region(op, &domain->device_index));
    op->is_on_device = op->mem && op->mem->region.device_memory;
    if (!op->is_on_device)
        return 0;
    if (ep->conn.is_multicast)
        return vbi_fail(VB_ENOTSUP, "device-memory",
                        "the processor copies multicast messages, and cannot reach device memory; "
                        "give a buffer in host memory");
    return may_need_copy(op, domain) ? vbi_card_copy_check(op) : 0;
}
