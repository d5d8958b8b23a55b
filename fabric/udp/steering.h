/*
 * Having the kernel give each packet to the process that owns its QP.
 *
 * The port's sockets form an SO_REUSEPORT group, and a classic BPF program picks one of them by its
 * index. When a socket closes, the kernel moves the last one into its place and tells nobody. So
 * while the port is shared, some member regularly starts a round: it sends a probe to each index,
 * and each process learns its own from the first probe that it receives.
 *
 * Whoever starts a round, or has news, installs the whole program anew. The program gives QP 1 to
 * that process, which was running a moment ago. A packet that goes astray is forwarded (forward.h).
 */
#ifndef FABRIC_UDP_STEERING_H
#define FABRIC_UDP_STEERING_H

#include "udp/state.h"

enum {
    STEERING_WAIT_MS = 250 /* the longest sleep between calls of steering_keep_up() */
};

/* Whether other processes may have sockets on the port. */
extern _Atomic bool steering_is_shared;

/* Call it once the socket is bound, and is one of @socket_count. */
void steering_start(unsigned socket_count);

/* Start a round if one is due. Only needed while the port is shared. */
void steering_keep_up(void);

/* A packet went astray: start a round sooner. */
void steering_repair(void);

/* Learn from @datagram if it is a probe, and return whether it is. */
bool steering_take_probe(struct datagram datagram);

#endif
