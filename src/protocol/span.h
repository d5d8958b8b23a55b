/* A caller's buffer: one range, or a list of them. */
#pragma once

#include "base/copy.h"

#include <sys/uio.h>

struct vbi_span {
    uint8_t *base;
    size_t len; /* at base */
    const struct iovec *iov;
    size_t iov_count;
    size_t at, at_offset; /* where the last use ended, to save walking the list again */
};

/* Store where byte @offset is, and give how many of the next @len follow it there. */
size_t vbi_span_run(struct vbi_span *span, uint64_t offset, size_t len, uint8_t **bytes);

void vbi_span_write(struct vbi_span *span, uint64_t offset, const void *from, size_t len);
void vbi_span_read_list(struct vbi_span *span, uint64_t offset, void *to, size_t len);

static inline void vbi_span_read(struct vbi_span *span, uint64_t offset, void *to, size_t len)
{
    span->iov ? vbi_span_read_list(span, offset, to, len) : vbi_copy(to, span->base + offset, len);
}
