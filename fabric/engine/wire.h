/*
 * `verbena run --wire`: queue pairs whose peers are across a real network.
 *
 * The requester, responder and completer are those of every queue pair. These files put packets
 * between them:
 *
 *     requester.c -> wire_requester.c --- requests --> wire_responder.c -> responder.c
 *     completer.c <- wire_requester.c <-- ACKs ------- wire_responder.c
 *
 * This file decides who receives. A thread does, except while the program polls a CQ: the poll then
 * reads the socket itself, and the thread stands by, so that no packet has to wake it.
 *
 * Locks are taken in this order: the control lock, the receiver's, a queue pair's.
 */
#ifndef FABRIC_ENGINE_WIRE_H
#define FABRIC_ENGINE_WIRE_H

#include "engine/wire_receiver.h"

/* Open the port and start the thread, unless that is done. Returns 0 or an errno, explained. */
int wire_start(void);

/* Act on the packets that have arrived by now, unless they keep coming. */
void wire_drain(void);

/* ibv_poll_cq() and ibv_req_notify_cq() on a fabric with a wire. */
int wire_poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc);
int wire_arm_cq(struct ibv_cq *cq, int solicited_only);

void wire_after_fork(void);

#endif
