/* ICMP errors about packets from the port. They may reach any process that shares it. */
#ifndef FABRIC_UDP_UNREACHABLE_H
#define FABRIC_UDP_UNREACHABLE_H

#include "packet/packet.h"
#include "packet/socket.h"

/*
 * Have udp_receive() call @handle for each packet to QP 1 that an error quotes in full. Anyone can
 * forge one. @error is an errno value, such as ECONNREFUSED. The handler survives a fork.
 */
void udp_on_unreachable(void (*handle)(const struct packet *sent, const struct udp_route *to,
                                       int error));

/* Read some of the socket's error queue. */
void unreachable_read(void);

#endif
