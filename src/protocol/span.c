#include "protocol/span.h"

#include "base/util.h"

size_t vbi_span_run(struct vbi_span *span, uint64_t offset, size_t len, uint8_t **bytes)
{
    if (!span->iov) {
        *bytes = span->base + offset;
        return len;
    }
    while (offset < span->at_offset)
        span->at_offset -= span->iov[--span->at].iov_len;
    while (offset - span->at_offset >= span->iov[span->at].iov_len)
        span->at_offset += span->iov[span->at++].iov_len;
    size_t skip = offset - span->at_offset;
    *bytes = (uint8_t *)span->iov[span->at].iov_base + skip;
    return VBI_MIN(len, span->iov[span->at].iov_len - skip);
}

/* An atomic whose old value nobody wants has no buffer. */
void vbi_span_write(struct vbi_span *span, uint64_t offset, const void *from, size_t len)
{
    uint8_t *bytes;
    for (size_t done = 0, run; done < len && (span->base || span->iov); done += run) {
        run = vbi_span_run(span, offset + done, len - done, &bytes);
        vbi_copy(bytes, (const uint8_t *)from + done, run);
    }
}

void vbi_span_read_list(struct vbi_span *span, uint64_t offset, void *to, size_t len)
{
    uint8_t *bytes;
    for (size_t done = 0, run; done < len; done += run) {
        run = vbi_span_run(span, offset + done, len - done, &bytes);
        vbi_copy((uint8_t *)to + done, bytes, run);
    }
}
