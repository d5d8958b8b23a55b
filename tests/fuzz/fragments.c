/*
 * Datagrams at a control queue pair. The input is a list of them, each behind a 16-bit length.
 * Whatever state they leave, a valid message that follows must be reassembled.
 */
#include "fuzz.h"

#include "connect/fragment.h"

static size_t deliver(struct vbi_reassembly *reassembly, const uint8_t *bytes, size_t len,
                      uint8_t whole[VBI_MESSAGE_MAX])
{
    uint8_t *packet = exact_copy(bytes, len);
    size_t whole_len = vbi_reassemble(reassembly, packet, len, whole);
    CHECK(whole_len <= VBI_MESSAGE_MAX);
    if (whole_len && packet[VBI_FRAGMENT_HEAD - 1] > 1)
        CHECK(vbi_hash(0, whole, whole_len) == vbi_load64(packet));
    free(packet);
    return whole_len;
}

/* Forged fragments can corrupt one transmission. The retransmission must then succeed. */
static void expect_reassembled(struct vbi_reassembly *reassembly, const uint8_t *message,
                               size_t len)
{
    uint8_t packet[VBI_MESSAGE_MAX], whole[VBI_MESSAGE_MAX];
    uint32_t mtu = 256u << message[0] % 5;
    unsigned count = vbi_fragment_count(len, mtu);
    for (unsigned sent = 0; sent < 2 * count; sent++) {
        unsigned index = (sent + message[len - 1]) % count;
        size_t packet_len = vbi_fragment_write(message, len, mtu, index, packet);
        CHECK(packet_len <= mtu);
        if (deliver(reassembly, packet, packet_len, whole) == len) {
            CHECK(memcmp(whole, message, len) == 0);
            return;
        }
    }
    CHECK(!"the message came through");
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
    uint8_t whole[VBI_MESSAGE_MAX];
    struct vbi_reassembly *reassembly = vbi_reassembly_create();
    CHECK(reassembly);
    for (struct vbi_wire in = vbi_reader(bytes, len); in.at < in.end && !in.bad;) {
        size_t packet_len;
        const uint8_t *packet = vbi_get_blob(&in, UINT16_MAX, &packet_len);
        deliver(reassembly, packet, packet_len, whole);
    }
    if (len)
        expect_reassembled(reassembly, bytes, VBI_MIN(len, VBI_MESSAGE_MAX));
    free(reassembly);
    return 0;
}
