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

/* Of an address that is on two interfaces, the one with the wider subnet carries the traffic. */
const struct model_address *host_own_address(struct model_ip ip, uint32_t scope)
{
    const struct model_address *best = NULL;
    bool is_scoped = scope && model_ip_is_link_local(ip);
    MODEL_EACH (address, model_topology()->addresses, model_my_host()->addresses)
        if (model_ip_equal(address->ip, ip) &&
            (!is_scoped || host_interface_of(address)->ifindex == scope) &&
            (!best || address->prefix_bits < best->prefix_bits))
            best = address;
    return best;
}

const struct model_address *host_address_on(struct model_ip ip, uint32_t ifindex)
{
    MODEL_EACH (address, model_topology()->addresses, model_my_host()->addresses)
        if (model_ip_equal(address->ip, ip) && host_interface_of(address)->ifindex == ifindex)
            return address;
    return NULL;
}

const struct model_interface *host_interface_at(uint32_t ifindex)
{
    MODEL_EACH (interface, model_topology()->interfaces, model_my_host()->interfaces)
        if (interface->ifindex == ifindex)
            return interface;
    return NULL;
}

static bool contains(const struct model_address *subnet, struct model_ip ip)
{
    return model_ip_in_subnet(ip, subnet->ip, subnet->prefix_bits);
}

/* The interfaces without RDMA make up one network of their own. */
static bool share_network(const struct model_interface *a, const struct model_interface *b)
{
    const struct model_port *from = host_port_of(a), *to = host_port_of(b);
    return from && to ? from->link == to->link && from->network == to->network : from == to;
}

static bool share_link(const struct model_interface *a, const struct model_interface *b)
{
    const struct model_port *port = host_port_of(a);
    return share_network(a, b) && ((port && port->link == MODEL_IB) || model_share_link(a, b));
}

static bool is_on_link(const struct model_interface *interface, struct model_ip ip)
{
    MODEL_EACH (address, model_topology()->addresses, interface->addresses)
        if (contains(address, ip))
            return true;
    return false;
}

static bool is_routed(const struct model_port *port)
{
    return !port || model_topology()->networks[port->network].routed;
}

const char *host_route_obstacle(struct host_route route)
{
    if (!route.target)
        return "no host has that address";
    const struct model_interface *from = host_interface_of(route.source);
    const struct model_interface *to = host_interface_of(route.target);
    const struct model_port *from_port = host_port_of(from), *to_port = host_port_of(to);
    if (model_ip_is_link_local(route.target->ip) && !share_link(from, to))
        return "that link-local address is on another link than the scope names";
    enum model_reach reach = model_host_reach(from->host, to->host);
    if (reach == MODEL_REACHED && from->host == to->host)
        return NULL;
    if (from_port && to_port && model_ib_router_joins(from_port, to_port))
        return "IPoIB does not cross an InfiniBand router";
    if (from_port && to_port)
        reach = model_reach(from_port, to_port);
    else if (!host_has_carrier(from))
        reach = MODEL_SOURCE_DOWN;
    else if (!host_has_carrier(to))
        reach = MODEL_TARGET_DOWN;
    if (reach != MODEL_REACHED)
        return model_reach_text(reach);
    bool is_neighbour = is_on_link(from, route.target->ip);
    if (!is_neighbour && !is_routed(from_port))
        return "the network has no router between its subnets";
    if (is_neighbour && share_network(from, to) && !share_link(from, to))
        return "the two interfaces are on different VLANs";
    return from->pkey == to->pkey ? NULL : "the two interfaces have different P_Keys";
}

/* Of the interfaces that have @ip, choose the one that a packet from @source would reach. */
static const struct model_address *find_target(const struct model_address *source,
                                               struct model_ip ip)
{
    const struct model_topology *topology = model_topology();
    const struct model_interface *from = host_interface_of(source);
    const struct model_address *best = NULL;
    unsigned best_rank = 0;
    for (unsigned i = 0; i < topology->address_count; i++) {
        const struct model_address *address = &topology->addresses[i];
        if (!model_ip_equal(address->ip, ip))
            continue;
        const struct model_interface *to = host_interface_of(address);
        unsigned wideness = 128 - address->prefix_bits;
        unsigned rank = 1 + (strcmp(from->name, to->name) == 0) + 2 * wideness +
                        512 * share_network(from, to) + 1024 * share_link(from, to);
        if (rank > best_rank) {
            best = address;
            best_rank = rank;
        }
    }
    return best;
}

static bool is_in_own_subnet(const struct model_address *subnet)
{
    MODEL_EACH (own, model_topology()->addresses, model_my_host()->addresses)
        if (own->prefix_bits <= subnet->prefix_bits && contains(own, subnet->ip))
            return true;
    return false;
}

/* Whether the host has a route from @source, through a router, to the subnet of @far. */
static bool has_router(const struct model_address *source, const struct model_address *far)
{
    const struct model_port *port = host_port_of(host_interface_of(source));
    return model_ip_is_v4(source->ip) == model_ip_is_v4(far->ip) &&
           !model_ip_is_link_local(source->ip) && !model_ip_is_link_local(far->ip) &&
           (!port || port->link != MODEL_IB) && is_routed(port) &&
           share_network(host_interface_of(source), host_interface_of(far)) &&
           !is_in_own_subnet(far);
}

/* The longest of the routes from @source that match; its subnet is NULL if none does. */
static struct host_route route_from(const struct model_address *source, struct model_ip destination)
{
    const struct model_topology *topology = model_topology();
    struct host_route route = {.source = source, .kind = HOST_ROUTE_ON_LINK};
    if (contains(source, destination)) {
        route.subnet = source;
        return route;
    }
    route.kind = HOST_ROUTE_BY_ROUTER;
    for (unsigned i = 0; i < topology->address_count; i++) {
        const struct model_address *far = &topology->addresses[i];
        if ((!route.subnet || far->prefix_bits > route.subnet->prefix_bits) &&
            contains(far, destination) && has_router(source, far))
            route.subnet = far;
    }
    return route;
}

/* Of two interfaces with one address, whether this is the one that carries its traffic. */
static bool is_main_holder(const struct model_address *own)
{
    return own == host_own_address(own->ip, host_interface_of(own)->ifindex);
}

static bool look_up(struct host_query query, struct host_route *best)
{
    unsigned best_rank = 0;
    MODEL_EACH (source, model_topology()->addresses, model_my_host()->addresses) {
        if (query.ifindex && host_interface_of(source)->ifindex != query.ifindex)
            continue;
        struct host_route route = route_from(source, query.destination);
        if (!route.subnet)
            continue;
        route.target = find_target(source, query.destination);
        unsigned rank = 1 + 8 * route.subnet->prefix_bits + 4 * (source == query.source) +
                        2 * !host_route_obstacle(route) + is_main_holder(source);
        if (rank > best_rank) {
            *best = route;
            best_rank = rank;
        }
    }
    return best_rank;
}

/* Told which interface to use, IPv4 takes any destination to be a neighbour. */
static bool assume_on_link(struct host_query query, struct host_route *route)
{
    MODEL_EACH (source, model_topology()->addresses, model_my_host()->addresses)
        if (host_interface_of(source)->ifindex == query.ifindex && model_ip_is_v4(source->ip)) {
            *route = (struct host_route){source, find_target(source, query.destination), source,
                                         HOST_ROUTE_ASSUMED};
            return true;
        }
    return false;
}

/* For IPv6 with a source, the interface is only a preference. */
static bool must_use_interface(struct host_query query)
{
    return query.ifindex && (!query.source || model_ip_is_v4(query.destination) ||
                             model_ip_is_link_local(query.destination));
}

bool host_find_route(struct host_query query, struct host_route *route)
{
    const struct model_address *own = must_use_interface(query)
                                          ? host_address_on(query.destination, query.ifindex)
                                          : host_own_address(query.destination, 0);
    if (own) {
        *route = (struct host_route){own, own, own, HOST_ROUTE_LOCAL};
        return true;
    }
    if (look_up(query, route))
        return true;
    if (must_use_interface(query))
        return model_ip_is_v4(query.destination) && assume_on_link(query, route);
    if (!query.ifindex)
        return false;
    query.ifindex = 0;
    return look_up(query, route);
}

static bool is_same_subnet(const struct model_address *a, const struct model_address *b)
{
    return a->prefix_bits == b->prefix_bits && contains(a, b->ip);
}

static bool is_single(const struct model_address *address)
{
    return address->prefix_bits == (model_ip_is_v4(address->ip) ? 32 : 128);
}

static bool is_first_of_subnet(const struct model_address *address)
{
    for (const struct model_address *other = address; other-- != model_topology()->addresses;)
        if (is_same_subnet(other, address))
            return false;
    return true;
}

/* An address in @subnet through which @source has a route to that subnet, or NULL. */
static const struct model_address *routed_address(const struct model_address *source,
                                                  const struct model_address *subnet)
{
    const struct model_topology *topology = model_topology();
    if (is_same_subnet(source, subnet))
        return is_single(source) ? NULL : source;
    for (unsigned i = subnet->index; i < topology->address_count; i++)
        if (is_same_subnet(subnet, &topology->addresses[i]) &&
            has_router(source, &topology->addresses[i]))
            return &topology->addresses[i];
    return NULL;
}

void host_each_route(void (*found)(const struct host_route *route, unsigned metric, void *context),
                     void *context)
{
    const struct model_topology *topology = model_topology();
    for (unsigned i = 0; i < topology->address_count; i++) {
        unsigned metric = 0, last_interface = MODEL_NONE;
        if (!is_first_of_subnet(&topology->addresses[i]))
            continue;
        MODEL_EACH (source, topology->addresses, model_my_host()->addresses) {
            const struct model_address *subnet = routed_address(source, &topology->addresses[i]);
            if (!subnet || source->interface == last_interface ||
                (subnet != source && !is_main_holder(source)))
                continue;
            last_interface = source->interface;
            found(
                &(struct host_route){source, NULL, subnet,
                                     subnet == source ? HOST_ROUTE_ON_LINK : HOST_ROUTE_BY_ROUTER},
                metric++, context);
        }
    }
}

/* The address with all bits after the prefix set to @value. */
static struct model_ip fill_host_bits(const struct model_address *address, bool value)
{
    struct model_ip ip = address->ip;
    for (unsigned bit = address->prefix_bits + (model_ip_is_v4(ip) ? 96 : 0); bit < 128; bit++)
        ip.bytes[bit / 8] = (ip.bytes[bit / 8] & ~(0x80 >> bit % 8)) | (value << 7 >> bit % 8);
    return ip;
}

struct model_ip host_subnet_first(const struct model_address *address)
{
    return fill_host_bits(address, false);
}

struct model_ip host_subnet_last(const struct model_address *address)
{
    return fill_host_bits(address, true);
}

struct model_ip host_route_gateway(const struct host_route *route)
{
    const struct model_address *source = route->source;
    bool v4 = model_ip_is_v4(source->ip), has_broadcast = source->prefix_bits < (v4 ? 31 : 127);
    struct model_ip ip = host_subnet_last(source), first = host_subnet_first(source);
    for (int last = ip.bytes[15] - has_broadcast; last >= first.bytes[15] + has_broadcast; last--) {
        ip.bytes[15] = last;
        if (!model_find_address(model_topology(), ip))
            return ip;
    }
    model_ip_parse(v4 ? "169.254.0.1" : "fe80::1", &ip);
    return ip;
}
