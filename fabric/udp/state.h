/* What the files of udp/ share. */
#ifndef FABRIC_UDP_STATE_H
#define FABRIC_UDP_STATE_H

#include "packet/packet.h"
#include "packet/socket.h"
#include "shared/shared.h"

/* This process's socket on the port, or -1. */
extern _Atomic int udp_socket;

/* Whether the kernel and the network device take several packets in one datagram. */
extern _Atomic bool udp_can_segment;

/* Whether the socket's error queue may hold something (unreachable.h). */
extern _Atomic bool udp_has_errors;

/* A packet that the fault `reorder` holds back, or NULL. */
extern struct udp_datagram *_Atomic udp_late_packet;

enum {
    LATE_PACKET_MS = 1
};

/* A datagram as the socket gives it. It may hold many packets. */
struct arrival {
    struct udp_route from;
    uint16_t source_port;
    bool was_forwarded;
    struct datagram datagram;
};

enum {
    MAX_ARRIVAL_BYTES = 65536
};

/* socket_send_to() on the port's socket. */
int udp_send(const struct udp_route *to, uint16_t port, struct datagram datagram, int flags);

/* Whether this error of a send may be about an earlier packet. */
bool may_come_from_icmp(int error);

/* Move @fd to a high number, which a program that closes it is slow to use for something else. */
int udp_move_descriptor(int fd);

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
