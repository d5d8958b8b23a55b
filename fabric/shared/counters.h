/*
 * Port counters. A requester counts both directions in its own record, so that no two processes
 * write one cache line. A reader adds those records to the totals of destroyed queue pairs.
 */
#ifndef FABRIC_SHARED_COUNTERS_H
#define FABRIC_SHARED_COUNTERS_H

#include "shared/shared.h"

/* Move a record's counts to its ports. */
void counters_fold(struct qp_record *record);

/* Count further traffic between these ports. Either may be MODEL_NONE. */
void counters_set_ports(struct qp_record *record, uint32_t from, uint32_t to);

static inline void counters_add(struct qp_record *record, bool inward, uint32_t packets,
                                uint32_t bytes)
{
    struct traffic *traffic = &record->traffic;
    _Atomic uint64_t *packet_count = inward ? &traffic->packets_in : &traffic->packets_out;
    _Atomic uint64_t *byte_count = inward ? &traffic->bytes_in : &traffic->bytes_out;
    WRITE_ONCE(*packet_count, READ_ONCE(*packet_count) + packets);
    WRITE_ONCE(*byte_count, READ_ONCE(*byte_count) + bytes);
}

/* Packets of requests and read responses, and bytes of their payload. */
struct port_counters {
    uint64_t xmit_packets, xmit_bytes, rcv_packets, rcv_bytes;
};

/* Needs model_attach(). */
void counters_read(const struct model_port *port, struct port_counters *counters);

#endif
