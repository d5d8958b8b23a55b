/*
 * The requester's packets on a reliable connection across the wire. A WQE gets its PSNs when it
 * executes, and its packets then leave as the window allows:
 *
 *     acknowledged | in flight | to send again | new
 *              oldest_psn   next_psn        new_psn
 *
 * After a loss it goes back to oldest_psn, and halves the window, since the receiver's socket is
 * the likeliest place of loss. When nothing is heard, it sends the oldest packet again as a probe,
 * long before the ACK timeout. Only ACK timeouts count against retry_cnt.
 *
 * A responder sends a read's bytes without waiting, so a long read is asked for in parts, and a
 * probe asks for one packet.
 *
 * All of this needs the queue pair's lock.
 */
#ifndef FABRIC_ENGINE_WIRE_REQUESTER_H
#define FABRIC_ENGINE_WIRE_REQUESTER_H

#include "engine/wire_qp.h"
#include "engine/wqe.h"

/* Give the next PSNs to a WQE that executes. */
void wire_requester_add(struct request *request, struct wqe *wqe);

/* Add the packets that are due to the batch. Returns whether another WQE may execute. */
bool wire_requester_send(struct qp *qp, uint64_t now_ns);

/* When wire_requester_send() must be called again, or NO_DEADLINE. */
uint64_t wire_requester_due(const struct qp *qp);

/* Act on an ACK, a NAK or a response. Afterwards call requester_resume(). */
void wire_requester_receive(struct qp *qp, const struct packet *packet);

#endif
