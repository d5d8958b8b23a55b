/* Checking each packet from the wire against its queue pair, and passing it to the right half. */
#ifndef FABRIC_ENGINE_WIRE_RECEIVER_H
#define FABRIC_ENGINE_WIRE_RECEIVER_H

#include "queues/qp.h"
#include "udp/port.h"

/* Have @receive called for each packet to QP 1. It must not block, or take the control lock. */
void wire_on_management(void (*receive)(const struct packet *, const struct udp_route *from));

/* Start and stop passing packets to a queue pair. */
void wire_attach(struct qp *qp);
void wire_detach(struct qp *qp);

void wire_receiver_after_fork(void);

/* The rest needs this lock. */
void wire_receiver_lock(void);
bool wire_receiver_try_lock(void);
void wire_receiver_unlock(void);

/* Take it ahead of those who receive, who hardly release it while packets keep coming. */
void wire_receiver_lock_first(void);

/* Act on some of the packets that have arrived. Returns how many. */
unsigned wire_receive(void);

/* Counts the packets of requests that give the program no completion. */
unsigned wire_count_one_sided(void);

/* Send the ACKs that are owed. Returns whether there were any. */
bool wire_send_acks(void);

#endif
