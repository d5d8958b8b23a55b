/*
 * What the fabric's rdma_cm stands on, for one thread: a wire fabric with one process, whose port,
 * FIFO and clock are these. Nothing is sent.
 */
#ifndef MOCK_WIRE_H
#define MOCK_WIRE_H

#include "packet/mad.h"
#include "udp/port.h"

extern struct mock_wire {
    void (*receive)(const struct packet *packet, const struct udp_route *from);
    void (*unreachable)(const struct packet *sent, const struct udp_route *to, int error);
    struct mad last_sent;
    struct udp_route last_route;
    unsigned sent, final_packets;
    bool has_unpolled, is_ticking;
} mock_wire;

/* Make the fabric, on 127.0.0.1. */
void mock_wire_start(void);

/* Let this much time pass, and do the work of the message thread. */
void mock_wire_run(uint64_t ms);

#endif
