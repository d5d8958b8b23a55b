/*
 * Packets that are sent for a process once it has ended, however it ends: what a card would have
 * acknowledged, and what the kernel would send to close its connections.
 */
#ifndef FABRIC_UDP_FINAL_H
#define FABRIC_UDP_FINAL_H

#include "udp/port.h"

struct final_packet;

/*
 * Set or replace the packet, whose payload is 256 bytes at most. *@slot is NULL at first. Replacing
 * makes no system call. Returns false if there is no room.
 */
bool final_packet_set(struct final_packet **slot, const struct udp_route *to,
                      const struct packet *packet);

/* Withdraw it, if there is one, and set *@slot to NULL. */
void final_packet_drop(struct final_packet **slot);

#endif
