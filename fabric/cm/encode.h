/* A connection's messages as the MADs that the kernel would send, for the wire and for captures. */
#ifndef FABRIC_CM_ENCODE_H
#define FABRIC_CM_ENCODE_H

#include "cm/messages.h"
#include "packet/mad.h"

void cm_encode(const struct cm_message *message, struct mad *mad);

/*
 * Fill in what a MAD says: the type, the parameters, and the sender's numbers. A request's
 * addresses and path are left to the caller. An MRA has no message.
 */
void cm_decode(const struct mad *mad, struct cm_message *message);

/* Show a message between two ports of this fabric to `verbena run --capture`. */
void cm_capture(const struct cm_message *message);

#endif
