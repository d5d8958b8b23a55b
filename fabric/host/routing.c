#include "host/routing.h"

#include "model/faults.h"
#include "model/route.h"

static bool works(const struct model_port *port)
{
    return model_port_is_up(port) && !model_device_is_removed(model_device_at(port->device));
}

const struct model_port *host_port_of(const struct model_interface *interface)
{
    if (interface->port == MODEL_NONE)
        return NULL;
    const struct model_port *port = model_port_at(interface->port);
    if (interface->standby_port == MODEL_NONE || works(port))
        return port;
    return model_port_at(interface->standby_port);
}

bool host_has_carrier(const struct model_interface *interface)
{
    const struct model_port *port = host_port_of(interface);
    return !port || works(port);
}

bool host_is_loopback(struct model_ip ip)
{
    const struct model_topology *topology = model_topology();
    if (!model_ip_is_loopback(ip))
        return false;
    if (model_ip_equal(ip, model_ip_loopback(model_ip_is_v4(ip))))
        return true;
    for (unsigned i = 0; i < topology->address_count; i++)
        if (model_ip_in_subnet(ip, topology->addresses[i].ip, topology->addresses[i].prefix_bits))
            return false;
    return true;
}

const struct model_address *host_own_address(struct model_ip ip)
{
    MODEL_EACH (address, model_topology()->addresses, model_my_host()->addresses)
        if (model_ip_equal(address->ip, ip))
            return address;
    return NULL;
}

const char *host_route_obstacle(struct host_route route)
{
    if (!route.target)
        return "no host has that address";
    const struct model_interface *from = host_interface_of(route.source);
    const struct model_interface *to = host_interface_of(route.target);
    const struct model_port *from_port = host_port_of(from), *to_port = host_port_of(to);
    enum model_reach reach = model_host_reach(from->host, to->host);
    if (reach == MODEL_REACHED && from->host == to->host)
        return NULL;
    if (from_port && to_port)
        reach = model_reach(from_port, to_port);
    else if (!host_has_carrier(from))
        reach = MODEL_SOURCE_DOWN;
    else if (!host_has_carrier(to))
        reach = MODEL_TARGET_DOWN;
    if (reach != MODEL_REACHED)
        return model_reach_text(reach);
    return from->pkey == to->pkey ? NULL : "the two interfaces have different P_Keys";
}

/* Routers join the subnets of one Ethernet network, and those of the interfaces without RDMA. */
static bool has_router(struct host_route route)
{
    if (!route.target || model_ip_is_v4(route.source->ip) != model_ip_is_v4(route.target->ip) ||
        model_ip_is_link_local(route.source->ip) || model_ip_is_link_local(route.target->ip))
        return false;
    const struct model_port *from = host_port_of(host_interface_of(route.source));
    const struct model_port *to = host_port_of(host_interface_of(route.target));
    if (!from || !to)
        return from == to;
    return from->link != MODEL_IB && from->link == to->link && from->network == to->network;
}

/* Higher is better, and 0 is no route. */
static unsigned rank_route(struct host_route route, struct model_ip destination,
                           const struct model_address *preferred)
{
    unsigned match = 0;
    if (route.source == route.target)
        match = 256;
    else if (model_ip_in_subnet(destination, route.source->ip, route.source->prefix_bits))
        match = 2 + route.source->prefix_bits;
    else if (has_router(route))
        match = 1;
    return match ? 4 * match + 2 * (route.source == preferred) + !host_route_obstacle(route) : 0;
}

bool host_find_route(struct model_ip destination, const struct model_address *preferred,
                     struct host_route *route)
{
    unsigned best = 0;
    *route = (struct host_route){NULL, model_find_address(model_topology(), destination)};
    MODEL_EACH (address, model_topology()->addresses, model_my_host()->addresses) {
        unsigned rank =
            rank_route((struct host_route){address, route->target}, destination, preferred);
        if (rank > best) {
            best = rank;
            route->source = address;
        }
    }
    return route->source;
}
