/*
 * MADs that have been passed to this process. A wire loses, repeats and reorders them, and anyone
 * can send one. This makes of them the messages that a peer within the fabric would have sent.
 */
#ifndef FABRIC_CM_ARRIVALS_H
#define FABRIC_CM_ARRIVALS_H

#include "cm/messages.h"

/* Handle a message of type CM_MAD, which may give @deliver some. */
void cm_receive_mad(const struct cm_message *carrier, void (*deliver)(const struct cm_message *));

#endif
