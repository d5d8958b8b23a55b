/* The UDP port of `verbena run --wire`: sending and receiving this process's RoCE v2 packets. */
#ifndef FABRIC_UDP_PORT_H
#define FABRIC_UDP_PORT_H

#include "packet/packet.h"
#include "packet/socket.h"

/*
 * Join the processes that share the port. Call it once, after shared_attach().
 * Returns 0 or an errno value, explained.
 */
int udp_open(void);
void udp_after_fork(void);

/* From now on, give each packet's traffic class and hop limit, which costs a little latency. */
void udp_report_routes(void);

/* Packets that leave in as few system calls as their sizes allow. A zeroed batch is empty. */
struct udp_batch {
    struct udp_datagram *datagram;
};

/*
 * Add a packet, which may send those before it. Returns the place of its payload, to fill in before
 * the next call if packet->payload is NULL; or NULL if out of memory, and then the packet is lost.
 */
uint8_t *udp_add(struct udp_batch *batch, const struct udp_route *to, const struct packet *packet);

/* Send the rest, and leave the batch empty. What the kernel refuses is explained, and lost. */
void udp_flush(struct udp_batch *batch);

/*
 * Pass some of the packets that have arrived to @handle, without waiting, and return how many. They
 * have passed the ICRC and the parser, and are for QP 1 or a QP of this process. Only one thread at
 * a time may call this. Nothing here is a cancellation point.
 */
unsigned udp_receive(void (*handle)(const struct packet *packet, const struct udp_route *from));

/* Sleep until udp_receive() may have work, and then call that. @timeout_ms may be -1. */
void udp_wait(int timeout_ms);

#endif
