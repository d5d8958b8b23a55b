#include "support/support.h"

#include <inttypes.h>

#define GOLDEN_RATIO 0x9e3779b97f4a7c15u

uint64_t draw(uint64_t *state)
{
    uint64_t value = *state += GOLDEN_RATIO;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9u;
    value = (value ^ value >> 27) * 0x94d049bb133111ebu;
    return value ^ value >> 31;
}

void fill(void *bytes, size_t len, uint64_t tag)
{
    uint64_t word = draw(&tag);
    size_t at = 0;
    for (; at + sizeof word <= len; at += sizeof word, word += GOLDEN_RATIO)
        memcpy((char *)bytes + at, &word, sizeof word);
    memcpy((char *)bytes + at, &word, len - at);
}

void verify(const void *bytes, size_t len, uint64_t tag)
{
    uint64_t word = draw(&(uint64_t){tag});
    size_t at = 0;
    while (at + sizeof word <= len && !memcmp((const char *)bytes + at, &word, sizeof word)) {
        at += sizeof word;
        word += GOLDEN_RATIO;
    }
    if (at + sizeof word <= len || memcmp((const char *)bytes + at, &word, len - at) != 0)
        FAIL("the %zu bytes tagged %" PRIu64 " are wrong from offset %zu", len, tag, at);
}

void *filled(size_t len, uint64_t tag)
{
    void *bytes = allocate(len);
    fill(bytes, len, tag);
    return bytes;
}

void present(struct buffer *buffer, enum form form, void *bytes, size_t len, vb_mem *mem)
{
    *buffer = (struct buffer){bytes, len, .op = *VB_OP(.mem = form == REGISTERED ? mem : NULL)};
    if (form != SCATTERED)
        return;
    /* Uneven parts, and an empty one. */
    const size_t cuts[] = {0, len / 7, len / 7, len - len / 3, len};
    for (size_t i = 0; i < COUNT(buffer->parts); i++)
        buffer->parts[i] = (struct iovec){(char *)bytes + cuts[i], cuts[i + 1] - cuts[i]};
    buffer->buf = buffer->parts;
    buffer->len = COUNT(buffer->parts);
    buffer->op.flags = VB_IOV;
}
