/* The ADDRESS of --wire: an address, a host's name or an interface's name. */
#ifndef CLI_RUN_WIRE_ADDRESS_H
#define CLI_RUN_WIRE_ADDRESS_H

#include "run/machine.h"

/* Find the one local address that @text names. On failure, print why and return false. */
bool wire_address_parse(const char *text, struct machine_address *address);

#endif
