#include "connect/fragment.h"

enum {
    UNFINISHED_MAX = 64,
    PIECES_MAX = 31
};

struct vbi_reassembly {
    unsigned oldest;
    struct unfinished {
        uint64_t digest;
        uint32_t pieces; /* a bit for each that has come */
    } heads[UNFINISHED_MAX];
    uint8_t bodies[UNFINISHED_MAX][VBI_MESSAGE_MAX];
};

unsigned vbi_fragment_count(size_t len, uint32_t mtu)
{
    size_t room = mtu - VBI_FRAGMENT_HEAD;
    return (unsigned)((len + room - 1) / room);
}

/* Pieces are of one length, but for the last. Returns that of piece @index. */
static size_t locate(size_t len, unsigned count, unsigned index, size_t *offset)
{
    size_t piece = (len + count - 1) / count;
    *offset = VBI_MIN(index * piece, len);
    return VBI_MIN(piece, len - *offset);
}

size_t vbi_fragment_write(const uint8_t *message, size_t len, uint32_t mtu, unsigned index,
                          uint8_t *packet)
{
    unsigned count = vbi_fragment_count(len, mtu);
    size_t offset, piece = locate(len, count, index, &offset);
    struct vbi_wire out = vbi_writer(packet, mtu);
    vbi_put_number(&out, count > 1 ? vbi_hash(0, message, len) : 0, 8);
    vbi_put_number(&out, len, 2);
    vbi_put_number(&out, index, 1);
    vbi_put_number(&out, count, 1);
    vbi_put_bytes(&out, message + offset, piece);
    return VBI_FRAGMENT_HEAD + piece;
}

struct vbi_reassembly *vbi_reassembly_create(void)
{
    return calloc(1, sizeof(struct vbi_reassembly));
}

static unsigned find_or_claim(struct vbi_reassembly *reassembly, uint64_t digest)
{
    for (unsigned i = 0; i < UNFINISHED_MAX; i++)
        if (reassembly->heads[i].pieces && reassembly->heads[i].digest == digest)
            return i;
    unsigned i = reassembly->oldest++ % UNFINISHED_MAX;
    reassembly->heads[i] = (struct unfinished){digest, 0};
    return i;
}

size_t vbi_reassemble(struct vbi_reassembly *reassembly, const uint8_t *packet, size_t packet_len,
                      uint8_t message[VBI_MESSAGE_MAX])
{
    struct vbi_wire in = vbi_reader(packet, packet_len);
    uint64_t digest = vbi_get_number(&in, 8);
    size_t len = vbi_get_number(&in, 2), offset;
    unsigned index = vbi_get_number(&in, 1), count = vbi_get_number(&in, 1);
    if (in.bad || len > VBI_MESSAGE_MAX || index >= count || count > PIECES_MAX ||
        locate(len, count, index, &offset) != packet_len - VBI_FRAGMENT_HEAD)
        return 0;
    if (count == 1) {
        memcpy(message, in.at, len);
        return len;
    }
    unsigned i = find_or_claim(reassembly, digest);
    memcpy(reassembly->bodies[i] + offset, in.at, packet_len - VBI_FRAGMENT_HEAD);
    if ((reassembly->heads[i].pieces |= 1u << index) != (1u << count) - 1)
        return 0;
    reassembly->heads[i].pieces = 0;
    memcpy(message, reassembly->bodies[i], len);
    return vbi_hash(0, message, len) == digest ? len : 0;
}
