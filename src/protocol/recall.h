/*
 * Taking back a message whose RTS has gone. Only the receiver knows whether a receive has met it,
 * so the receiver decides:
 *
 *   still unmatched             matched already
 *   RTS -->                     RTS -->
 *   RECALL -->                  RECALL -->  <-- CTS or FIN, which it crosses
 *     <-- DECLINE               and the rendezvous goes on
 *
 * A program that has been told the message's length may be about to receive it. So that message is
 * not dropped. It is taken in if it fits, which lets its sender finish too.
 *
 * A collective call relies on the order of its messages. So on the private stream those behind a
 * dropped one are dropped too, and the sender sends them all again.
 */
#pragma once

#include "protocol/message.h"

/* For a send in VBI_OP_AWAITS_CTS: it finishes with @code if the peer declines it. */
void vbi_recall_begin(struct vbi_op *op, int code);

/* A step of progress.c. */
int vbi_recall_step(struct vbi_op *op);

int vbi_on_recall(struct vbi_conn *conn, const struct vbi_msg *frame);
