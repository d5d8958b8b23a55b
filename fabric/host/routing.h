/*
 * The IP routes of this process's host, for sockets, netlink and rdma_cm alike.
 *
 * A host has a route to the subnet of each of its addresses. It also has one, through a router, to
 * every other subnet of a routed Ethernet network that it is on. There is no default route.
 */
#ifndef FABRIC_HOST_ROUTING_H
#define FABRIC_HOST_ROUTING_H

#include "model/fabric.h"

enum host_route_kind {
    HOST_ROUTE_LOCAL, /* to an address of this host */
    HOST_ROUTE_ON_LINK,
    HOST_ROUTE_BY_ROUTER,
    HOST_ROUTE_ASSUMED /* the table has none, but IPv4 was told which interface to use */
};

struct host_route {
    const struct model_address *source;
    const struct model_address *target; /* NULL if nobody has the destination */
    const struct model_address *subnet; /* an address in the subnet that the route leads to */
    enum host_route_kind kind;
};

struct host_query {
    struct model_ip destination;
    const struct model_address *source; /* what the sender is bound to, or NULL */
    uint32_t ifindex;                   /* the scope, or the interface to leave by; 0 for any */
};

static inline const struct model_interface *host_interface_of(const struct model_address *address)
{
    return &model_topology()->interfaces[address->interface];
}

/* The port that carries the interface now, which for a bond is the one that works; or NULL. */
const struct model_port *host_port_of(const struct model_interface *interface);

bool host_has_carrier(const struct model_interface *interface);

/* Virtual addresses may be in 127/8 too. Those in no subnet of the topology count as loopback. */
bool host_is_loopback(struct model_ip ip);

/* This host's address, or NULL. @scope counts only for a link-local one, where 0 means any. */
const struct model_address *host_own_address(struct model_ip ip, uint32_t scope);

/* This host's address on that very interface, or NULL. */
const struct model_address *host_address_on(struct model_ip ip, uint32_t ifindex);

/* This host's interface; NULL if there is none, and for lo. */
const struct model_interface *host_interface_at(uint32_t ifindex);

/*
 * Choose the route: the longest matching prefix, then the query's source, then one that works.
 * False if there is none.
 */
bool host_find_route(struct host_query query, struct host_route *route);

/* Call @found for each route of the main table. Routes to one subnet have different metrics. */
void host_each_route(void (*found)(const struct host_route *route, unsigned metric, void *context),
                     void *context);

/* The first and last address of the subnet of @address. */
struct model_ip host_subnet_first(const struct model_address *address);
struct model_ip host_subnet_last(const struct model_address *address);

/* The router's address: the last free one of the source's subnet, or else a link-local one. */
struct model_ip host_route_gateway(const struct host_route *route);

/* Why an IP packet does not get through now, as a clause; NULL if it does. */
const char *host_route_obstacle(struct host_route route);

#endif
