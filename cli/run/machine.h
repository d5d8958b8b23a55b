/* This machine's real addresses, which a virtual host hides from the plain calls. */
#ifndef CLI_RUN_MACHINE_H
#define CLI_RUN_MACHINE_H

#include "model/ip.h"

#include <net/if.h>
#include <stddef.h>

struct machine_address {
    struct model_ip ip;
    unsigned prefix_bits;
    char interface[IF_NAMESIZE];
    unsigned ifindex, flags, mtu; /* of the interface */
};

/* List them in the order of their interfaces. Returns how many; free() the list. */
size_t machine_addresses(struct machine_address **list);

#endif
