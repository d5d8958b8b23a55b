/*
 * Bytes for the wire, little-endian, field by field.
 *
 * Running off the end sets `bad` and yields zeros, so a parser reads all its fields and checks
 * once.
 */
#ifndef VBI_WIRE_H
#define VBI_WIRE_H

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct vbi_writer {
    uint8_t *at, *end;
    bool bad;
};

struct vbi_reader {
    const uint8_t *at, *end;
    bool bad;
};

static inline struct vbi_writer vbi_writer(void *bytes, size_t capacity)
{
    return (struct vbi_writer){bytes, (uint8_t *)bytes + capacity, false};
}

static inline struct vbi_reader vbi_reader(const void *bytes, size_t len)
{
    return (struct vbi_reader){bytes, (const uint8_t *)bytes + len, false};
}

void vbi_put_bytes(struct vbi_writer *out, const void *bytes, size_t len);
void vbi_put_number(struct vbi_writer *out, uint64_t value, size_t width);
void vbi_get_bytes(struct vbi_reader *in, void *bytes, size_t len);
uint64_t vbi_get_number(struct vbi_reader *in, size_t width);

/* Bytes behind a 16-bit length. The reader gives their place in its input, and at most @max. */
void vbi_put_blob(struct vbi_writer *out, const void *bytes, size_t len);
const uint8_t *vbi_get_blob(struct vbi_reader *in, size_t max, size_t *len);

/* A blob as text that is safe to print, cut to fit @capacity. */
void vbi_get_text(struct vbi_reader *in, char *text, size_t capacity);

/* An integer field, at its own width. */
#define VBI_PUT(out, field) vbi_put_number(out, field, sizeof(field))
#define VBI_GET(in, field) ((field) = vbi_get_number(in, sizeof(field)))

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

#endif
