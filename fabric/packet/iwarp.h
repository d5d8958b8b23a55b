/*
 * iWARP's headers, for captures. A connection opens with an MPA request and reply (RFC 5044). Each
 * TCP segment then holds one FPDU, with no markers and no CRC:
 *
 *     | length | DDP and RDMAP header (RFC 5041, 5040) | payload | 0 to 3 bytes of padding | 0 |
 */
#ifndef FABRIC_PACKET_IWARP_H
#define FABRIC_PACKET_IWARP_H

#include "packet/packet.h"

enum {
    FPDU_OVERHEAD_BYTES = 2 + 18 + 4,
    MAX_FPDU_BYTES = FPDU_OVERHEAD_BYTES + MAX_PAYLOAD_BYTES,
    MAX_MPA_FRAME_BYTES = 20 + UINT8_MAX
};

enum mpa_frame {
    MPA_REQUEST,
    MPA_REPLY,
    MPA_REJECTION
};

enum rdmap_opcode {
    RDMAP_WRITE,
    RDMAP_READ_REQUEST,
    RDMAP_READ_RESPONSE,
    RDMAP_SEND,
    RDMAP_SEND_INVALIDATE,
    RDMAP_SEND_SOLICITED,
    RDMAP_SEND_SOLICITED_INVALIDATE,
    RDMAP_TERMINATE
};

/* A Terminate's layer, type of error and code. */
enum terminate_cause {
    TERMINATE_PROTECTION = 0x01ff,
    TERMINATE_OPERATION = 0x02ff,
    TERMINATE_NO_BUFFER = 0x1202,
    TERMINATE_TOO_LONG = 0x1205
};

struct tagged_buffer {
    uint32_t stag;
    uint64_t offset;
};

/* The fields that the opcode lacks are ignored. */
struct fpdu {
    enum rdmap_opcode opcode;
    bool is_last;
    uint32_t offset;                   /* of the payload in its message */
    uint32_t msn;                      /* sends, read requests and Terminates each count from 1 */
    struct tagged_buffer sink, source; /* of the whole message; only a read request has a source */
    uint32_t read_bytes, invalidate_stag;
    enum terminate_cause cause;
    const void *payload;
    uint32_t payload_bytes;
};

/* Both return how many bytes they wrote. */
size_t mpa_write(enum mpa_frame kind, const void *private_data, uint8_t size, uint8_t *out);
size_t fpdu_write(const struct fpdu *fpdu, uint8_t *out);

#endif
