/* The transport headers and the ICRC, with no fabric. */
#include "harness/harness.h"
#include "harness/hex.h"
#include "packet/icrc.h"

static uint8_t bytes[MAX_PACKET_BYTES + 64], payload[MAX_PAYLOAD_BYTES];

static struct icrc_headers headers_between(const char *source, const char *destination)
{
    struct icrc_headers headers = {.source_port = 49152};
    CHECK(model_ip_parse(source, &headers.source));
    CHECK(model_ip_parse(destination, &headers.destination));
    return headers;
}

#define V4 headers_between("192.0.2.1", "192.0.2.2")
#define V6 headers_between("2001:db8::1", "2001:db8::2")

static size_t write_with_icrc(struct icrc_headers headers, struct packet packet)
{
    packet_write(&packet, bytes);
    icrc_append(&headers, bytes, packet_size(&packet));
    return packet_size(&packet);
}

static void check_encoding(struct icrc_headers headers, struct packet packet, const char *hex)
{
    uint8_t expected[64];
    size_t size = parse_hex(hex, expected);
    packet.pkey = 0xffff;
    CHECK_EQ(write_with_icrc(headers, packet) + ICRC_BYTES, size);
    CHECK_MEM(bytes, expected, size);
}

/* Scapy 2.5 built these. It has no ICRC for IPv6, so that one is zlib's CRC of scapy's headers. */
TEST(packets_are_encoded_as_scapy_encodes_them)
{
    struct packet send = {.operation = OP_SEND_ONLY,
                          .is_solicited = true,
                          .wants_ack = true,
                          .dest_qpn = 0x123456,
                          .psn = 0xabcdef,
                          .payload = "hello",
                          .payload_bytes = 5};
    struct packet ack = {
        .operation = OP_ACKNOWLEDGE, .dest_qpn = 2, .psn = 7, .syndrome = 0x1f, .msn = 0x010203};
    struct icrc_headers numbered = V4;
    numbered.identification = 0x1234;
    check_encoding(V4, send, "04f0ffff 00123456 80abcdef 68656c6c 6f000000 59f45f25");
    check_encoding(numbered, ack, "1140ffff 00000002 00000007 1f010203 f9e71254");
    check_encoding(V6, ack, "1140ffff 00000002 00000007 1f010203 e310b47d");
}

static struct packet filled_packet(unsigned opcode, uint32_t payload_bytes)
{
    struct packet packet = {.service = opcode & 0xe0,
                            .operation = opcode & 0x1f,
                            .pkey = 0x8001,
                            .dest_qpn = 0x020304,
                            .psn = 0x050607,
                            .qkey = 0x08090a0b,
                            .source_qpn = 0x0c0d0e,
                            .srqn = 0x0f1011,
                            .address = 0x1213141516171819,
                            .rkey = 0x1a1b1c1d,
                            .length = 0x1e1f2021,
                            .swap_or_add = 0x2223242526272829,
                            .compare = 0x2a2b2c2d2e2f3031,
                            .syndrome = 0x32,
                            .msn = 0x333435,
                            .original = 0x363738393a3b3c3d,
                            .immediate = 0x3e3f4041,
                            .invalidate_rkey = 0x42434445,
                            .payload = payload};
    packet.payload_bytes = packet_traits(&packet) & PACKET_HAS_PAYLOAD ? payload_bytes : 0;
    return packet;
}

static bool opcode_exists(unsigned opcode)
{
    unsigned service = opcode & 0xe0, operation = opcode & 0x1f;
    if (service == SERVICE_RC || service == SERVICE_XRC)
        return operation <= 0x14 || operation == 0x16 || operation == 0x17;
    return (service == SERVICE_UC && operation <= 0x0b) || opcode == 0x64 || opcode == 0x65;
}

static void check_fields(const struct packet *got, const struct packet *sent)
{
    unsigned traits = packet_traits(sent);
#define CHECK_FIELD(field, is_present) CHECK_EQ(got->field, (is_present) ? sent->field : 0)
    CHECK(got->service == sent->service && got->operation == sent->operation);
    CHECK(got->pkey == sent->pkey && got->dest_qpn == sent->dest_qpn && got->psn == sent->psn);
    CHECK_FIELD(qkey, sent->service == SERVICE_UD);
    CHECK_FIELD(source_qpn, sent->service == SERVICE_UD);
    CHECK_FIELD(srqn, sent->service == SERVICE_XRC && !(traits & PACKET_RESPONSE));
    CHECK_FIELD(address, traits & (PACKET_HAS_RETH | PACKET_HAS_ATOMIC));
    CHECK_FIELD(rkey, traits & (PACKET_HAS_RETH | PACKET_HAS_ATOMIC));
    CHECK_FIELD(length, traits & PACKET_HAS_RETH);
    CHECK_FIELD(swap_or_add, traits & PACKET_HAS_ATOMIC);
    CHECK_FIELD(compare, traits & PACKET_HAS_ATOMIC);
    CHECK_FIELD(syndrome, traits & PACKET_HAS_AETH);
    CHECK_FIELD(msn, traits & PACKET_HAS_AETH);
    CHECK_FIELD(original, traits & PACKET_HAS_ORIGINAL);
    CHECK_FIELD(immediate, traits & PACKET_HAS_IMMEDIATE);
    CHECK_FIELD(invalidate_rkey, traits & PACKET_HAS_INVALIDATE);
    CHECK_EQ(got->payload_bytes, sent->payload_bytes);
    CHECK_MEM(got->payload, sent->payload, sent->payload_bytes);
}

TEST(every_opcode_survives_a_round_trip_at_odd_sizes)
{
    static const uint32_t sizes[] = {0, 1, 2, 3, 4, 255, 4093, 4096};
    for (size_t i = 0; i < sizeof payload; i++)
        payload[i] = i * 7 + 1;
    for (unsigned opcode = 0; opcode < 256; opcode++) {
        for (size_t i = 0; i < COUNT(sizes) && opcode_exists(opcode); i++) {
            struct packet sent = filled_packet(opcode, sizes[i]), got;
            packet_write(&sent, bytes);
            CHECK(packet_parse(bytes, packet_size(&sent), &got));
            check_fields(&got, &sent);
        }
    }
}

TEST(only_known_opcodes_of_the_right_length_are_parsed)
{
    struct packet got;
    for (unsigned opcode = 0; opcode < 256; opcode++) {
        size_t shortest = SIZE_MAX, room = 0;
        if (opcode_exists(opcode)) {
            struct packet empty = filled_packet(opcode, 0);
            shortest = packet_size(&empty);
            room = packet_traits(&empty) & PACKET_HAS_PAYLOAD ? MAX_PAYLOAD_BYTES : 0;
        }
        bytes[0] = opcode;
        for (size_t size = 0; size < sizeof bytes; size++)
            CHECK_EQ(packet_parse(bytes, size, &got),
                     size >= shortest && size - shortest <= room && size % 4 == 0);
    }
}

TEST(another_version_and_padding_without_a_payload_are_refused)
{
    struct packet got;
    CHECK(packet_parse(bytes, parse_hex("0440ffff 00000002 00000000", bytes), &got));
    CHECK(!packet_parse(bytes, parse_hex("0441ffff 00000002 00000000", bytes), &got));
    CHECK(!packet_parse(bytes, parse_hex("0450ffff 00000002 00000000", bytes), &got));
}

TEST(the_identification_is_solved_for_at_every_size)
{
    for (uint32_t length = 0; length <= MAX_PAYLOAD_BYTES; length += 4) {
        struct icrc_headers sent = V4, guess = V4;
        sent.identification = length * 40503 + 0xffff;
        guess.identification = length;
        size_t size = write_with_icrc(sent, filled_packet(0xab, length));
        CHECK(icrc_check(&guess, bytes, size));
        CHECK_EQ(guess.identification, sent.identification);
    }
}

static bool is_intact(struct icrc_headers headers, size_t size)
{
    return icrc_check(&headers, bytes, size);
}

TEST(a_changed_bit_is_noticed_unless_a_switch_may_change_it)
{
    for (int v4 = 0; v4 < 2; v4++) {
        struct icrc_headers headers = v4 ? V4 : V6;
        size_t size = write_with_icrc(headers, filled_packet(OP_WRITE_ONLY, 100));
        for (size_t bit = 0; bit < 8 * (size + ICRC_BYTES); bit++) {
            bytes[bit / 8] ^= 1 << bit % 8;
            CHECK_EQ(is_intact(headers, size), bit / 8 == 4);
            bytes[bit / 8] ^= 1 << bit % 8;
        }
    }
}

TEST(a_translated_address_or_port_is_noticed)
{
    for (int v4 = 0; v4 < 2; v4++) {
        struct icrc_headers headers = v4 ? V4 : V6, changed[] = {headers, headers, headers};
        size_t size = write_with_icrc(headers, filled_packet(OP_SEND_ONLY, 8));
        changed[0].source.bytes[15]++;
        changed[1].destination.bytes[12]++;
        changed[2].source_port++;
        for (size_t i = 0; i < COUNT(changed); i++)
            CHECK(!is_intact(changed[i], size));
        CHECK(!is_intact(headers, BTH_BYTES - 1) && !is_intact(headers, MAX_PACKET_BYTES + 1));
    }
}
