/*
 * InfiniBand's transport headers, which RoCE v2 carries in UDP. All fields are big-endian.
 *
 *     | BTH | the extended headers of its opcode | payload | 0 to 3 bytes of padding | ICRC |
 *
 * Sizes here leave out the ICRC, which also covers the headers before the BTH (icrc.h).
 */
#ifndef FABRIC_PACKET_PACKET_H
#define FABRIC_PACKET_PACKET_H

#include "base/base.h"

enum {
    ROCE_UDP_PORT = 4791,
    BTH_BYTES = 12,
    ICRC_BYTES = 4,
    MAX_PAYLOAD_BYTES = 4096,
    MAX_PACKET_BYTES = BTH_BYTES + 24 + MAX_PAYLOAD_BYTES, /* an XRC write with immediate data */
    MANAGEMENT_QPN = 1
};

/* An opcode is a service and an operation. */
enum packet_service {
    SERVICE_RC = 0x00,
    SERVICE_UC = 0x20,
    SERVICE_UD = 0x60,
    SERVICE_XRC = 0xa0
};

enum packet_operation {
    OP_SEND_FIRST,
    OP_SEND_MIDDLE,
    OP_SEND_LAST,
    OP_SEND_LAST_IMMEDIATE,
    OP_SEND_ONLY,
    OP_SEND_ONLY_IMMEDIATE,
    OP_WRITE_FIRST,
    OP_WRITE_MIDDLE,
    OP_WRITE_LAST,
    OP_WRITE_LAST_IMMEDIATE,
    OP_WRITE_ONLY,
    OP_WRITE_ONLY_IMMEDIATE,
    OP_READ_REQUEST,
    OP_READ_RESPONSE_FIRST,
    OP_READ_RESPONSE_MIDDLE,
    OP_READ_RESPONSE_LAST,
    OP_READ_RESPONSE_ONLY,
    OP_ACKNOWLEDGE,
    OP_ATOMIC_ACKNOWLEDGE,
    OP_COMPARE_SWAP,
    OP_FETCH_ADD,
    OP_SEND_LAST_INVALIDATE = 0x16,
    OP_SEND_ONLY_INVALIDATE,
    OP_COUNT
};

enum packet_trait {
    PACKET_STARTS = 1 << 0, /* a message */
    PACKET_ENDS = 1 << 1,
    PACKET_SEND = 1 << 2,
    PACKET_WRITE = 1 << 3,
    PACKET_RESPONSE = 1 << 4,
    PACKET_HAS_PAYLOAD = 1 << 5,
    PACKET_HAS_RETH = 1 << 6,
    PACKET_HAS_ATOMIC = 1 << 7,
    PACKET_HAS_AETH = 1 << 8,
    PACKET_HAS_ORIGINAL = 1 << 9,
    PACKET_HAS_IMMEDIATE = 1 << 10,
    PACKET_HAS_INVALIDATE = 1 << 11
};

/* The AETH's syndrome is a kind, and five bits of credits, an RNR timer or a NAK's code. */
enum packet_syndrome {
    SYNDROME_KIND_MASK = 0x60,
    SYNDROME_VALUE_MASK = 0x1f,
    SYNDROME_ACK = 0x1f, /* with no count of credits */
    SYNDROME_RNR = 0x20,
    SYNDROME_NAK = 0x60,
    SYNDROME_SEQUENCE_ERROR = SYNDROME_NAK,
    SYNDROME_INVALID_REQUEST,
    SYNDROME_ACCESS_ERROR,
    SYNDROME_OPERATION_ERROR
};

/* The fields of headers that the operation lacks are ignored, and are 0 after parsing. */
struct packet {
    enum packet_service service;
    enum packet_operation operation;
    bool is_solicited, wants_ack;
    uint16_t pkey;
    uint32_t dest_qpn, psn; /* only their low 24 bits are written */

    uint32_t qkey, source_qpn; /* DETH */
    uint32_t srqn;             /* XRCETH */
    uint64_t address;          /* RETH and AtomicETH */
    uint32_t rkey, length;
    uint64_t swap_or_add, compare;
    uint8_t syndrome; /* AETH */
    uint32_t msn;
    uint64_t original;  /* AtomicAckETH */
    uint32_t immediate; /* big-endian, as in a work request */
    uint32_t invalidate_rkey;

    const void *payload;
    uint32_t payload_bytes;
};

/* Its enum packet_trait flags. */
unsigned packet_traits(const struct packet *packet);

size_t packet_size(const struct packet *packet);

/* Write packet_size() bytes. Returns the payload's place, to fill in if packet->payload is NULL. */
uint8_t *packet_write(const struct packet *packet, uint8_t *out);

/* Read untrusted bytes, in which the payload stays. Returns false if they are no valid packet. */
bool packet_parse(const uint8_t *bytes, size_t size, struct packet *packet);

#endif
