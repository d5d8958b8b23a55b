#include "base/wire.h"

#include "base/util.h"

void vbi_put_bytes(struct vbi_writer *out, const void *bytes, size_t len)
{
    out->bad |= len > (size_t)(out->end - out->at);
    if (out->bad || !len)
        return;
    memcpy(out->at, bytes, len);
    out->at += len;
}

void vbi_put_number(struct vbi_writer *out, uint64_t value, size_t width)
{
    value = htole64(value);
    vbi_put_bytes(out, &value, width);
}

static const uint8_t *take(struct vbi_reader *in, size_t len)
{
    in->bad |= len > (size_t)(in->end - in->at);
    if (in->bad)
        return NULL;
    in->at += len;
    return in->at - len;
}

void vbi_get_bytes(struct vbi_reader *in, void *bytes, size_t len)
{
    const uint8_t *source = take(in, len);
    if (source)
        memcpy(bytes, source, len);
    else
        memset(bytes, 0, len);
}

uint64_t vbi_get_number(struct vbi_reader *in, size_t width)
{
    uint64_t value = 0;
    vbi_get_bytes(in, &value, width);
    return le64toh(value);
}

void vbi_put_blob(struct vbi_writer *out, const void *bytes, size_t len)
{
    out->bad |= len > UINT16_MAX;
    vbi_put_number(out, len, 2);
    vbi_put_bytes(out, bytes, len);
}

const uint8_t *vbi_get_blob(struct vbi_reader *in, size_t max, size_t *len)
{
    *len = vbi_get_number(in, 2);
    in->bad |= *len > max;
    const uint8_t *bytes = take(in, *len);
    if (!bytes)
        *len = 0;
    return bytes ? bytes : (const uint8_t *)"";
}

void vbi_get_text(struct vbi_reader *in, char *text, size_t capacity)
{
    size_t len;
    const uint8_t *bytes = vbi_get_blob(in, UINT16_MAX, &len);
    len = VBI_MIN(len, capacity - 1);
    /* Anything but printable ASCII could steer a terminal or break a JSON string. */
    for (size_t i = 0; i < len; i++)
        text[i] = (char)(bytes[i] >= ' ' && bytes[i] <= '~' ? bytes[i] : '?');
    text[len] = '\0';
}
