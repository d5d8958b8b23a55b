/* Whether something else has RoCE's UDP port on the address of --wire, and what that is. */
#ifndef CLI_RUN_WIRE_PORT_H
#define CLI_RUN_WIRE_PORT_H

#include "run/machine.h"

struct wire_port_owner {
    char text[512]; /* the cause, then "; " and the cure */
};

/* The programs of this user's fabric on @address do not count, since they share the port. */
bool wire_port_is_taken(const struct machine_address *address, struct wire_port_owner *owner);

#endif
