#include "packet/iwarp.h"

#include "packet/bytes.h"

enum {
    MPA_KEY_BYTES = 16,
    MPA_REJECTS = 0x20,
    MPA_REVISION = 1,
    MPA_LENGTH_BYTES = 2,
    MPA_CRC_BYTES = 4,
    DDP_TAGGED = 0x80,
    DDP_LAST = 0x40,
    DDP_VERSION = 1,
    RDMAP_VERSION = 1 << 6,
    QUEUE_SENDS = 0,
    QUEUE_READS = 1,
    QUEUE_TERMINATE = 2
};

size_t mpa_write(enum mpa_frame kind, const void *private_data, uint8_t size, uint8_t *out)
{
    const char *key = kind == MPA_REQUEST ? "MPA ID Req Frame" : "MPA ID Rep Frame";
    uint8_t *at = mempcpy(out, key, MPA_KEY_BYTES);
    put_field(&at, 1, kind == MPA_REJECTION ? MPA_REJECTS : 0);
    put_field(&at, 1, MPA_REVISION);
    put_field(&at, 2, size);
    return (uint8_t *)mempcpy(at, private_data, size) - out;
}

static void put_buffer(uint8_t **at, struct tagged_buffer buffer, uint32_t offset)
{
    put_field(at, 4, buffer.stag);
    put_field(at, 8, buffer.offset + offset);
}

static void put_untagged(uint8_t **at, const struct fpdu *fpdu)
{
    bool is_read = fpdu->opcode == RDMAP_READ_REQUEST, ends = fpdu->opcode == RDMAP_TERMINATE;
    put_field(at, 4, fpdu->invalidate_stag);
    put_field(at, 4, is_read ? QUEUE_READS : (ends ? QUEUE_TERMINATE : QUEUE_SENDS));
    put_field(at, 4, fpdu->msn);
    put_field(at, 4, fpdu->offset);
    if (is_read) {
        put_buffer(at, fpdu->sink, 0);
        put_field(at, 4, fpdu->read_bytes);
        put_buffer(at, fpdu->source, 0);
    } else if (ends) {
        put_field(at, 2, fpdu->cause);
        put_field(at, 2, 0); /* It quotes no header. */
    }
}

size_t fpdu_write(const struct fpdu *fpdu, uint8_t *out)
{
    bool is_tagged = fpdu->opcode == RDMAP_WRITE || fpdu->opcode == RDMAP_READ_RESPONSE;
    uint8_t *at = out + MPA_LENGTH_BYTES;
    put_field(&at, 1, (is_tagged ? DDP_TAGGED : 0) | (fpdu->is_last ? DDP_LAST : 0) | DDP_VERSION);
    put_field(&at, 1, RDMAP_VERSION | fpdu->opcode);
    if (is_tagged)
        put_buffer(&at, fpdu->sink, fpdu->offset);
    else
        put_untagged(&at, fpdu);
    if (fpdu->payload_bytes)
        at = mempcpy(at, fpdu->payload, fpdu->payload_bytes);
    size_t used = at - out, size = round_up(used, 4) + MPA_CRC_BYTES;
    memset(at, 0, size - used);
    put_field(&out, MPA_LENGTH_BYTES, used - MPA_LENGTH_BYTES);
    return size;
}
