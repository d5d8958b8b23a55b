/*
 * The other end of a queue pair, played packet by packet from a UDP socket at 127.0.0.2. The test
 * runs under `verbena run --wire 127.0.0.1`.
 */
#ifndef TESTS_WIRE_SCRIPT_PEER_H
#define TESTS_WIRE_SCRIPT_PEER_H

#include "packet/packet.h"
#include "verbs/fixture.h"

enum {
    MTU = 1024,
    PEER_QPN = 0x123456,
    PEER_RKEY = 0xabcdef01,
    PEER_BUFFER = 0x10000
};

/* The PSN @index after FIRST_PSN. */
static inline uint32_t psn_at(int index)
{
    return (FIRST_PSN + index) & 0xffffff;
}

/* An end whose peer this is. It is in RESET; the second is in RTS. */
struct end *peer_create_end(struct end_options options);
struct end *peer_connect_end(struct end_options options);

/* Packet @index for @end, of its service. A RETH or AtomicETH names the start of its buffer. */
struct packet packet_for(const struct end *end, enum packet_operation operation, int index);

/* The same with a payload. */
struct packet packet_with(const struct end *end, enum packet_operation operation, int index,
                          const void *payload, uint32_t bytes);

void peer_send(struct packet packet);

/* Send from 127.0.0.3 instead. */
void stranger_send(struct packet packet);

/* Send an ACK or a NAK for packet @index. */
void peer_acknowledge(const struct end *end, uint8_t syndrome, int index);

/* The next packet. Its payload lasts until the next call. The first returns false if none waits. */
bool peer_try_receive(struct packet *packet);
struct packet peer_receive(void);

#endif
