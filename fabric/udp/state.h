/* What the files of udp/ share. */
#ifndef FABRIC_UDP_STATE_H
#define FABRIC_UDP_STATE_H

#include "shared/shared.h"
#include "udp/port.h"

/* This process's socket on the port, or -1. */
extern int udp_socket;

/* Whether the kernel and the network device take several packets in one datagram. */
extern _Atomic bool udp_can_segment;

void udp_sending_after_fork(void);

/* Whether @interval_ns has passed since this last returned true for @last_ns. */
static inline bool is_due(_Atomic uint64_t *last_ns, uint64_t interval_ns)
{
    uint64_t last = *last_ns, now = monotonic_ns();
    return (!last || now - last >= interval_ns) && cas64(last_ns, last, now);
}

#define EXPLAIN_INTERVAL_NS (1000ULL * MS)

/* The port's counters leave out bare acknowledgements, as they do within the fabric. */
static inline bool is_counted(const struct packet *packet)
{
    return packet->operation != OP_ACKNOWLEDGE;
}

static inline struct traffic *udp_traffic(void)
{
    return &shared->ports[0].traffic;
}

#endif
