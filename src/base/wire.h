/*
 * Bytes for the wire, little-endian, field by field.
 *
 * Running off the end sets `bad` and yields zeros, so a parser reads all its fields and checks
 * once. A format is described once, by a function that reads or writes as its vbi_wire says.
 */
#pragma once

#include "base/util.h"

#include <endian.h>

struct vbi_wire {
    uint8_t *at, *end;
    bool is_reader, bad;
};

struct vbi_bytes {
    const uint8_t *at;
    size_t len;
};

static inline struct vbi_wire vbi_writer(void *bytes, size_t capacity)
{
    return (struct vbi_wire){bytes, (uint8_t *)bytes + capacity, false, false};
}

static inline struct vbi_wire vbi_reader(const void *bytes, size_t len)
{
    return (struct vbi_wire){(uint8_t *)bytes, (uint8_t *)bytes + len, true, false};
}

void vbi_put_bytes(struct vbi_wire *out, const void *bytes, size_t len);
void vbi_put_number(struct vbi_wire *out, uint64_t value, size_t width);
void vbi_get_bytes(struct vbi_wire *in, void *bytes, size_t len);
uint64_t vbi_get_number(struct vbi_wire *in, size_t width);

/* Bytes behind a 16-bit length. The reader gives their place in its input, and at most @max. */
void vbi_put_blob(struct vbi_wire *out, const void *bytes, size_t len);
const uint8_t *vbi_get_blob(struct vbi_wire *in, size_t max, size_t *len);

/* A blob as text that is safe to print, cut to fit @capacity. */
void vbi_get_text(struct vbi_wire *in, char *text, size_t capacity);

/* An integer field, at its own width. */
#define VBI_PUT(out, field) vbi_put_number(out, field, sizeof(field))
#define VBI_GET(in, field) ((field) = vbi_get_number(in, sizeof(field)))

/* The same in either direction. */
#define VBI_FIELD(wire, field) \
    ((wire)->is_reader ? (void)VBI_GET(wire, field) : VBI_PUT(wire, field))
void vbi_wire_bytes(struct vbi_wire *wire, void *bytes, size_t len);
void vbi_wire_blob(struct vbi_wire *wire, struct vbi_bytes *blob, size_t max);
void vbi_wire_text(struct vbi_wire *wire, char *text, size_t capacity);

/* For the data path, where the length is checked once. */
static inline uint32_t vbi_load32(const void *bytes)
{
    uint32_t value;
    memcpy(&value, bytes, sizeof value);
    return le32toh(value);
}

static inline uint64_t vbi_load64(const void *bytes)
{
    uint64_t value;
    memcpy(&value, bytes, sizeof value);
    return le64toh(value);
}

static inline void vbi_store32(void *bytes, uint32_t value)
{
    value = htole32(value);
    memcpy(bytes, &value, sizeof value);
}

static inline void vbi_store64(void *bytes, uint64_t value)
{
    value = htole64(value);
    memcpy(bytes, &value, sizeof value);
}
