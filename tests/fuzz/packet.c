/* A UDP payload that arrives at the port of `verbena run --wire`: a packet, then its ICRC. */
#include "fuzz.h"

#include "packet/icrc.h"

/* Reserved bits and padding need not come back, so the second encoding is compared with the first.
 */
static void check_encoding(const struct packet *packet, size_t size)
{
    static uint8_t first[MAX_PACKET_BYTES], second[MAX_PACKET_BYTES];
    struct packet again;
    CHECK_EQ(packet_size(packet), size);
    packet_write(packet, first);
    CHECK(packet_parse(first, size, &again));
    packet_write(&again, second);
    CHECK_MEM(second, first, size);
}

static void check_icrc(struct icrc_headers headers, const uint8_t *bytes, size_t size)
{
    uint8_t *copy = exact_copy(bytes, size + ICRC_BYTES);
    if (icrc_check(&headers, bytes, size)) {
        icrc_append(&headers, copy, size);
        CHECK_MEM(copy, bytes, size + ICRC_BYTES);
    }
    if (size >= BTH_BYTES && size <= MAX_PACKET_BYTES) {
        struct icrc_headers sent = headers;
        memcpy(&sent.identification, bytes + size, sizeof sent.identification);
        icrc_append(&sent, copy, size);
        CHECK(icrc_check(&headers, copy, size));
        CHECK(!model_ip_is_v4(sent.source) || headers.identification == sent.identification);
    }
    free(copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t len)
{
    if (len < ICRC_BYTES)
        return 0;
    size_t size = len - ICRC_BYTES;
    uint8_t *copy = exact_copy(bytes, size);
    struct packet packet;
    if (packet_parse(copy, size, &packet)) {
        CHECK(packet.payload_bytes <= MAX_PAYLOAD_BYTES && size <= MAX_PACKET_BYTES);
        CHECK_RANGE((const uint8_t *)packet.payload - copy, BTH_BYTES, size - packet.payload_bytes);
        check_encoding(&packet, size);
    }
    free(copy);
    struct icrc_headers v4 = {model_ip_v4(0xc0000201), model_ip_v4(0xc0000202), 49152, 0};
    check_icrc(v4, bytes, size);
    check_icrc((struct icrc_headers){.source_port = 49152}, bytes, size);
    return 0;
}
