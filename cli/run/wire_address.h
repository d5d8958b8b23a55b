/* The ADDRESS of --wire: an address, a host's name or an interface's name. */
#ifndef CLI_RUN_WIRE_ADDRESS_H
#define CLI_RUN_WIRE_ADDRESS_H

#include "run/machine.h"

#include <infiniband/verbs.h>

enum {
    /* What Linux allows for the headers of a RoCE packet, so that both ends choose one MTU. */
    WIRE_HEADER_BYTES = 96
};

/* Find the one local address that @text names. On failure, print why and return false. */
bool wire_address_parse(const char *text, struct machine_address *address);

/* The largest RoCE MTU whose packets fit in @ip_mtu bytes, or 0. */
enum ibv_mtu wire_largest_mtu(unsigned ip_mtu);

#endif
