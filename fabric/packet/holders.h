/* The sockets of this network namespace that hold RoCE's UDP port. */
#ifndef FABRIC_PACKET_HOLDERS_H
#define FABRIC_PACKET_HOLDERS_H

#include "model/ip.h"

#include <sys/types.h>

struct port_holder {
    struct model_ip address;
    uid_t user;
    unsigned long inode;
};

/* Call @visit for each socket of @family that is bound to @address or to the wildcard. */
void port_holders_each(int family, struct model_ip address,
                       void (*visit)(const struct port_holder *holder, void *context),
                       void *context);

#endif
