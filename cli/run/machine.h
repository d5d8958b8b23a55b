/* This machine as it really is, which an enclosing run hides from the plain calls. */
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

/* Bind a UDP socket and close it. Returns 0 or an errno value. */
int machine_try_udp(const struct machine_address *address, uint16_t port);

/* libc's own function, even if an enclosing run has replaced it. */
#define MACHINE_CALL(name) ((__typeof__(name) *)machine_function(#name))
void *machine_function(const char *name);

#endif
