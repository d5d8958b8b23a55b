/*
 * What travels on a link's socket: records, each a head and perhaps a payload. All is
 * little-endian.
 *
 *   type (1)  flags (1)  zero (2)  length (4)  ack (4)
 *
 *   SEND                      the frame
 *   WRITE                     key (8), address (8), the bytes
 *   READ                      key (8), address (8)
 *   FETCH_ADD, COMPARE_SWAP   key (8), address (8), operand (8), desired (8)
 *   RESPONSE                  the bytes that were read, or the word before the atomic
 *   ACK, NAK                  nothing
 *
 * The first five are requests. `ack` is a running total of the peer's requests that have been
 * carried out, so any record acknowledges. A RESPONSE or NAK is for the first request that its own
 * `ack` leaves open. A response counts only once a later record acknowledges its request, because
 * a region may be freed while its bytes are on their way. A NAK is the last record of its stream.
 */
#pragma once

#include "transport/transport.h"

/* These numbers are on the wire. */
enum vbi_tcp_type {
    VBI_TCP_SEND = 1,
    VBI_TCP_WRITE,
    VBI_TCP_READ,
    VBI_TCP_FETCH_ADD,
    VBI_TCP_COMPARE_SWAP,
    VBI_TCP_RESPONSE,
    VBI_TCP_ACK,
    VBI_TCP_NAK,
};

enum {
    VBI_TCP_ACK_NOW = 1,   /* its sender waits, so the acknowledgement must not */
    VBI_TCP_BY_WINDOW = 2, /* the key is that of a window, and not a region's secret */
};

enum {
    VBI_TCP_HEAD_MIN = 12,
    VBI_TCP_HEAD_MAX = 128,
    VBI_TCP_PADDED_MIN = 4096, /* Before a payload so long, zeros fill the head to its maximum. */
    VBI_TCP_FLAGS_AT = 1,
    VBI_TCP_WORD = 8,
    VBI_TCP_SHORT_MAX = 16,   /* a put or get this short is done in one step, so no word is torn */
    VBI_TCP_BODY_MAX = 32768, /* of a frame */
    VBI_TCP_CREDITS = 512,
    VBI_TCP_RESERVE = 8,
    VBI_TCP_REQUESTS_MAX = 1024, /* that one end may have unacknowledged */
};

struct vbi_tcp_head {
    uint8_t type, flags;
    uint32_t len, ack;
    uint64_t key, address, operand, desired;
};

/* From its first VBI_TCP_HEAD_MIN bytes: a head's length, with the bytes of a short WRITE. */
unsigned vbi_tcp_head_len(const uint8_t *bytes);

/* Read a whole head. False if no peer may send such a one. */
bool vbi_tcp_head_read(const uint8_t *bytes, struct vbi_tcp_head *head);

/* Gives how many bytes it wrote. */
unsigned vbi_tcp_head_write(uint8_t bytes[VBI_TCP_HEAD_MAX], const struct vbi_tcp_head *head);
