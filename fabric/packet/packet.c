#include "packet/packet.h"

#include "packet/bytes.h"

enum {
    OPERATION_MASK = 0x1f,
    SOLICITED_BIT = 0x80,
    MIGRATED_BIT = 0x40,
    PADDING_SHIFT = 4,
    VERSION_MASK = 0x0f,
    ACK_REQUEST_BIT = 0x80,

    ONLY = PACKET_STARTS | PACKET_ENDS,
    SEND = PACKET_SEND | PACKET_HAS_PAYLOAD,
    WRITE = PACKET_WRITE | PACKET_HAS_PAYLOAD,
    READ_RESPONSE = PACKET_RESPONSE | PACKET_HAS_PAYLOAD
};

static const uint16_t traits_by_operation[OP_COUNT] = {
    [OP_SEND_FIRST] = SEND | PACKET_STARTS,
    [OP_SEND_MIDDLE] = SEND,
    [OP_SEND_LAST] = SEND | PACKET_ENDS,
    [OP_SEND_LAST_IMMEDIATE] = SEND | PACKET_ENDS | PACKET_HAS_IMMEDIATE,
    [OP_SEND_LAST_INVALIDATE] = SEND | PACKET_ENDS | PACKET_HAS_INVALIDATE,
    [OP_SEND_ONLY] = SEND | ONLY,
    [OP_SEND_ONLY_IMMEDIATE] = SEND | ONLY | PACKET_HAS_IMMEDIATE,
    [OP_SEND_ONLY_INVALIDATE] = SEND | ONLY | PACKET_HAS_INVALIDATE,
    [OP_WRITE_FIRST] = WRITE | PACKET_STARTS | PACKET_HAS_RETH,
    [OP_WRITE_MIDDLE] = WRITE,
    [OP_WRITE_LAST] = WRITE | PACKET_ENDS,
    [OP_WRITE_LAST_IMMEDIATE] = WRITE | PACKET_ENDS | PACKET_HAS_IMMEDIATE,
    [OP_WRITE_ONLY] = WRITE | ONLY | PACKET_HAS_RETH,
    [OP_WRITE_ONLY_IMMEDIATE] = WRITE | ONLY | PACKET_HAS_RETH | PACKET_HAS_IMMEDIATE,
    [OP_READ_REQUEST] = ONLY | PACKET_HAS_RETH,
    [OP_READ_RESPONSE_FIRST] = READ_RESPONSE | PACKET_STARTS | PACKET_HAS_AETH,
    [OP_READ_RESPONSE_MIDDLE] = READ_RESPONSE,
    [OP_READ_RESPONSE_LAST] = READ_RESPONSE | PACKET_ENDS | PACKET_HAS_AETH,
    [OP_READ_RESPONSE_ONLY] = READ_RESPONSE | ONLY | PACKET_HAS_AETH,
    [OP_ACKNOWLEDGE] = PACKET_RESPONSE | ONLY | PACKET_HAS_AETH,
    [OP_ATOMIC_ACKNOWLEDGE] = PACKET_RESPONSE | ONLY | PACKET_HAS_AETH | PACKET_HAS_ORIGINAL,
    [OP_COMPARE_SWAP] = ONLY | PACKET_HAS_ATOMIC,
    [OP_FETCH_ADD] = ONLY | PACKET_HAS_ATOMIC,
};

unsigned packet_traits(const struct packet *packet)
{
    return traits_by_operation[packet->operation];
}

static bool has_srqn(const struct packet *packet)
{
    return packet->service == SERVICE_XRC && !(packet_traits(packet) & PACKET_RESPONSE);
}

static size_t header_bytes(const struct packet *packet)
{
    unsigned traits = packet_traits(packet);
    return BTH_BYTES + (packet->service == SERVICE_UD ? 8 : 0) + (has_srqn(packet) ? 4 : 0) +
           (traits & PACKET_HAS_RETH ? 16 : 0) + (traits & PACKET_HAS_ATOMIC ? 28 : 0) +
           (traits & PACKET_HAS_AETH ? 4 : 0) + (traits & PACKET_HAS_ORIGINAL ? 8 : 0) +
           (traits & (PACKET_HAS_IMMEDIATE | PACKET_HAS_INVALIDATE) ? 4 : 0);
}

size_t packet_size(const struct packet *packet)
{
    return header_bytes(packet) + round_up(packet->payload_bytes, 4);
}

static void write_extended_headers(const struct packet *packet, uint8_t **at)
{
    unsigned traits = packet_traits(packet);
    if (packet->service == SERVICE_UD) {
        put_field(at, 4, packet->qkey);
        put_field(at, 1, 0);
        put_field(at, 3, packet->source_qpn);
    }
    if (has_srqn(packet)) {
        put_field(at, 1, 0);
        put_field(at, 3, packet->srqn);
    }
    if (traits & (PACKET_HAS_RETH | PACKET_HAS_ATOMIC)) {
        put_field(at, 8, packet->address);
        put_field(at, 4, packet->rkey);
    }
    if (traits & PACKET_HAS_RETH)
        put_field(at, 4, packet->length);
    if (traits & PACKET_HAS_ATOMIC) {
        put_field(at, 8, packet->swap_or_add);
        put_field(at, 8, packet->compare);
    }
    if (traits & PACKET_HAS_AETH) {
        put_field(at, 1, packet->syndrome);
        put_field(at, 3, packet->msn);
    }
    if (traits & PACKET_HAS_ORIGINAL)
        put_field(at, 8, packet->original);
    if (traits & PACKET_HAS_IMMEDIATE)
        put_field(at, 4, be32toh(packet->immediate));
    if (traits & PACKET_HAS_INVALIDATE)
        put_field(at, 4, packet->invalidate_rkey);
}

uint8_t *packet_write(const struct packet *packet, uint8_t *out)
{
    unsigned padding = -packet->payload_bytes % 4;
    put_field(&out, 1, (unsigned)packet->service | packet->operation);
    put_field(&out, 1,
              (packet->is_solicited ? SOLICITED_BIT : 0) | MIGRATED_BIT | padding << PADDING_SHIFT);
    put_field(&out, 2, packet->pkey);
    put_field(&out, 1, 0);
    put_field(&out, 3, packet->dest_qpn);
    put_field(&out, 1, packet->wants_ack ? ACK_REQUEST_BIT : 0);
    put_field(&out, 3, packet->psn);
    write_extended_headers(packet, &out);
    if (packet->payload)
        memcpy(out, packet->payload, packet->payload_bytes);
    if (padding)
        memset(out + packet->payload_bytes, 0, padding);
    return out;
}

static bool opcode_exists(const struct packet *packet)
{
    if (packet->operation >= OP_COUNT || !packet_traits(packet))
        return false;
    switch (packet->service) {
    case SERVICE_RC:
    case SERVICE_XRC:
        return true;
    case SERVICE_UC:
        return packet->operation <= OP_WRITE_ONLY_IMMEDIATE;
    case SERVICE_UD:
        return packet->operation == OP_SEND_ONLY || packet->operation == OP_SEND_ONLY_IMMEDIATE;
    default:
        return false;
    }
}

static void parse_extended_headers(struct packet *packet, const uint8_t **at)
{
    unsigned traits = packet_traits(packet);
    if (packet->service == SERVICE_UD) {
        packet->qkey = get_field(at, 4);
        ++*at;
        packet->source_qpn = get_field(at, 3);
    }
    if (has_srqn(packet)) {
        ++*at;
        packet->srqn = get_field(at, 3);
    }
    if (traits & (PACKET_HAS_RETH | PACKET_HAS_ATOMIC)) {
        packet->address = get_field(at, 8);
        packet->rkey = get_field(at, 4);
    }
    if (traits & PACKET_HAS_RETH)
        packet->length = get_field(at, 4);
    if (traits & PACKET_HAS_ATOMIC) {
        packet->swap_or_add = get_field(at, 8);
        packet->compare = get_field(at, 8);
    }
    if (traits & PACKET_HAS_AETH) {
        packet->syndrome = get_field(at, 1);
        packet->msn = get_field(at, 3);
    }
    if (traits & PACKET_HAS_ORIGINAL)
        packet->original = get_field(at, 8);
    if (traits & PACKET_HAS_IMMEDIATE)
        packet->immediate = htobe32(get_field(at, 4));
    if (traits & PACKET_HAS_INVALIDATE)
        packet->invalidate_rkey = get_field(at, 4);
}

bool packet_parse(const uint8_t *bytes, size_t size, struct packet *packet)
{
    if (size < BTH_BYTES || size % 4)
        return false;
    const uint8_t *at = bytes;
    unsigned opcode = get_field(&at, 1), flags = get_field(&at, 1);
    *packet = (struct packet){.service = opcode & ~OPERATION_MASK,
                              .operation = opcode & OPERATION_MASK,
                              .is_solicited = flags & SOLICITED_BIT};
    packet->pkey = get_field(&at, 2);
    at++; /* congestion marks */
    packet->dest_qpn = get_field(&at, 3);
    packet->wants_ack = get_field(&at, 1) & ACK_REQUEST_BIT;
    packet->psn = get_field(&at, 3);
    if ((flags & VERSION_MASK) || !opcode_exists(packet))
        return false;

    size_t headers = header_bytes(packet), padding = flags >> PADDING_SHIFT & 3;
    size_t room = packet_traits(packet) & PACKET_HAS_PAYLOAD ? MAX_PAYLOAD_BYTES : 0;
    if (size < headers + padding || size - headers > room)
        return false;
    parse_extended_headers(packet, &at);
    packet->payload = at;
    packet->payload_bytes = size - headers - padding;
    return true;
}
