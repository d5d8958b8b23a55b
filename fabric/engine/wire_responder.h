/*
 * The responder's packets. It checks each one's place in the sequence and in its message, and gives
 * it to responder.c as a request of its own. The verdict becomes an ACK or a NAK. Nothing is
 * buffered: a payload goes straight to its target or its receive, or is dropped.
 */
#ifndef FABRIC_ENGINE_WIRE_RESPONDER_H
#define FABRIC_ENGINE_WIRE_RESPONDER_H

#include "engine/wire_qp.h"

/* Needs the queue pair's lock. Answers go to its batch, except for an ACK, which it then owes. */
void wire_responder_receive(struct qp *qp, const struct packet *packet,
                            const struct udp_route *from);

#endif
