/*
 * The final packets (udp/final.h) of all of a fabric's processes. They are in one file of the
 * fabric, so they outlast their process, and whoever notices its end can send them.
 */
#ifndef FABRIC_PACKET_FINAL_TABLE_H
#define FABRIC_PACKET_FINAL_TABLE_H

#include "packet/packet.h"
#include "packet/socket.h"

struct final_packet;

/* Map the file, creating it if need be. Returns 0 or an errno value. */
int final_table_open(void);

/* Unmap it, for the command, which may go on to another fabric. */
void final_table_close(void);

/* An empty entry for this process, or NULL if there is no room. */
struct final_packet *final_table_claim(void);
void final_table_release(struct final_packet *entry);

/* Replace the entry's packet in one step. Returns false if it is too long. */
bool final_table_store(struct final_packet *entry, const struct udp_route *to,
                       const struct packet *packet);

/* Send and remove the packets of processes that have ended. It does nothing without --wire. */
void final_table_send_for_dead(void);

/* Send the packets of this process, which is about to end. */
void final_table_send_own(void);

#endif
