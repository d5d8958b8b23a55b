/* The IP routes of this process's host, for sockets and rdma_cm alike. */
#ifndef FABRIC_HOST_ROUTING_H
#define FABRIC_HOST_ROUTING_H

#include "model/fabric.h"

struct host_route {
    const struct model_address *source;
    const struct model_address *target; /* NULL if the address is in a subnet but nobody has it */
};

static inline const struct model_interface *host_interface_of(const struct model_address *address)
{
    return &model_topology()->interfaces[address->interface];
}

/* The port that carries the interface now, which for a bond is the one that works; or NULL. */
const struct model_port *host_port_of(const struct model_interface *interface);

bool host_has_carrier(const struct model_interface *interface);

/* Virtual addresses may lie in 127/8 too: loopback is what no subnet of the topology claims. */
bool host_is_loopback(struct model_ip ip);

/* This host's address, or NULL. */
const struct model_address *host_own_address(struct model_ip ip);

/*
 * Choose the address to send from: the longest matching prefix, then @preferred (which may be
 * NULL), then one that works. Ethernet is routed between subnets. False if there is no route.
 */
bool host_find_route(struct model_ip destination, const struct model_address *preferred,
                     struct host_route *route);

/* Why an IP packet does not get through now, as a clause; NULL if it does. */
const char *host_route_obstacle(struct host_route route);

#endif
