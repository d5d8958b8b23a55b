#include "base/wire.h"

void vbi_put_bytes(struct vbi_wire *out, const void *bytes, size_t len)
{
    out->bad |= len > (size_t)(out->end - out->at);
    if (out->bad || !len)
        return;
    memcpy(out->at, bytes, len);
    out->at += len;
}

void vbi_put_number(struct vbi_wire *out, uint64_t value, size_t width)
{
    value = htole64(value);
    vbi_put_bytes(out, &value, width);
}

static const uint8_t *take(struct vbi_wire *in, size_t len)
{
    in->bad |= len > (size_t)(in->end - in->at);
    if (in->bad)
        return NULL;
    in->at += len;
    return in->at - len;
}

void vbi_get_bytes(struct vbi_wire *in, void *bytes, size_t len)
{
    const uint8_t *source = take(in, len);
    if (source)
        memcpy(bytes, source, len);
    else
        memset(bytes, 0, len);
}

uint64_t vbi_get_number(struct vbi_wire *in, size_t width)
{
    uint64_t value = 0;
    vbi_get_bytes(in, &value, width);
    return le64toh(value);
}

void vbi_put_blob(struct vbi_wire *out, const void *bytes, size_t len)
{
    out->bad |= len > UINT16_MAX;
    vbi_put_number(out, len, 2);
    vbi_put_bytes(out, bytes, len);
}

const uint8_t *vbi_get_blob(struct vbi_wire *in, size_t max, size_t *len)
{
    *len = vbi_get_number(in, 2);
    in->bad |= *len > max;
    const uint8_t *bytes = take(in, *len);
    if (!bytes)
        *len = 0;
    return bytes ? bytes : (const uint8_t *)"";
}

void vbi_get_text(struct vbi_wire *in, char *text, size_t capacity)
{
    size_t len;
    const uint8_t *bytes = vbi_get_blob(in, UINT16_MAX, &len);
    len = VBI_MIN(len, capacity - 1);
    /* Anything but printable ASCII could steer a terminal or break a JSON string. */
    for (size_t i = 0; i < len; i++)
        text[i] = (char)(bytes[i] >= ' ' && bytes[i] <= '~' ? bytes[i] : '?');
    text[len] = '\0';
}

void vbi_wire_bytes(struct vbi_wire *wire, void *bytes, size_t len)
{
    wire->is_reader ? vbi_get_bytes(wire, bytes, len) : vbi_put_bytes(wire, bytes, len);
}

void vbi_wire_blob(struct vbi_wire *wire, struct vbi_bytes *blob, size_t max)
{
    if (wire->is_reader)
        blob->at = vbi_get_blob(wire, max, &blob->len);
    else
        vbi_put_blob(wire, blob->at, blob->len);
}

void vbi_wire_text(struct vbi_wire *wire, char *text, size_t capacity)
{
    wire->is_reader ? vbi_get_text(wire, text, capacity) : vbi_put_blob(wire, text, strlen(text));
}
