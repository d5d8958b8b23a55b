#include "cm/resolve.h"

#include "cm/address.h"
#include "cm/events.h"
#include "cm/ids.h"
#include "cm/ports.h"
#include "host/routing.h"
#include "model/faults.h"
#include "model/route.h"

#include <ifaddrs.h>
#include <sys/param.h>

void cm_attach(struct cm_id *id, const struct model_port *port)
{
    id->local.port_index = port->index;
    id->device_transitions = model_device_transitions(model_device_at(port->device));
}

static bool is_present(const struct model_port *port)
{
    return port && !model_device_is_removed(model_device_at(port->device));
}

/* Now, and in this network namespace: the topology has only what the fabric's creator saw. */
static bool machine_has_address(struct model_ip ip)
{
    struct ifaddrs *list;
    bool found = model_ip_is_loopback(ip);
    if (found || getifaddrs(&list))
        return found;
    for (const struct ifaddrs *entry = list; entry && !found; entry = entry->ifa_next) {
        struct model_ip own;
        found = entry->ifa_addr && model_ip_from_sockaddr(entry->ifa_addr, &own, NULL) &&
                model_ip_equal(own, ip);
    }
    freeifaddrs(list);
    return found;
}

/* The port's GID for @ip, RoCE v2 first; or if @any_will_do, its best for that family. */
static const struct model_gid *gid_for(const struct model_port *port, struct model_ip ip,
                                       bool any_will_do)
{
    const struct model_gid *best = NULL;
    unsigned best_rank = 0;
    for (unsigned i = 0; i < port->gids.count; i++) {
        const struct model_gid *entry = model_port_gid(port, i);
        if (!entry)
            continue;
        struct model_ip own = model_gid_to_ip(&entry->gid);
        bool exact = port->link != MODEL_ROCE || model_ip_equal(own, ip);
        unsigned rank = 1 + (entry->type == IBV_GID_TYPE_ROCE_V2) +
                        2 * (model_ip_is_v4(own) == model_ip_is_v4(ip)) + 4 * exact;
        if ((exact || any_will_do) && rank > best_rank) {
            best = entry;
            best_rank = rank;
        }
    }
    return best;
}

static int use_port(struct cm_id *id, const struct model_port *port, struct model_ip ip,
                    bool any_gid)
{
    const struct model_gid *entry = is_present(port) ? gid_for(port, ip, any_gid) : NULL;
    if (!port || !entry)
        return cm_refuse(ENODEV, "no RDMA port has %s", MODEL_IP_TEXT(ip));
    cm_attach(id, port);
    id->local.gid = entry->gid;
    id->path.gid_type = entry->type;
    return 0;
}

static int use_address(struct cm_id *id, const struct model_address *address)
{
    const struct model_interface *interface = host_interface_of(address);
    const struct model_port *port = host_port_of(interface);
    if (port && port->link == MODEL_IB && model_pkey_index(port, interface->pkey) < 0)
        return cm_refuse(ENODEV, "the P_Key of %s, %#x, is not in the table of %s", interface->name,
                         interface->pkey, MODEL_PORT_TEXT(port));
    int error = use_port(id, port, address->ip, false);
    if (!error) {
        id->interface = interface;
        id->local.pkey = interface->pkey;
    }
    return error;
}

/* The first port that is up, or else the first. @ib_target asks for InfiniBand, in that subnet. */
static const struct model_port *first_port(const struct cm_address *ib_target)
{
    const struct model_port *best = NULL;
    unsigned best_rank = 0;
    MODEL_EACH (port, model_topology()->ports, model_my_host()->ports) {
        unsigned rank = 1 + model_port_is_up(port);
        if (!is_present(port) || (ib_target && port->link != MODEL_IB))
            continue;
        if (ib_target && !cm_is_wildcard(ib_target)) {
            struct model_ip own = model_gid_to_ip(&model_port_gid(port, 0)->gid);
            if (!model_ip_in_subnet(ib_target->ip, own, 64) ||
                model_pkey_index(port, ib_target->pkey) < 0)
                continue;
            rank += 2 * model_ip_equal(own, ib_target->ip);
        }
        if (rank > best_rank) {
            best = port;
            best_rank = rank;
        }
    }
    return best;
}

static int find_device(struct cm_id *id, const struct cm_address *address)
{
    if (address->family == AF_IB) {
        union ibv_gid gid = model_ip_to_gid(address->ip);
        id->local.pkey = address->pkey;
        MODEL_EACH (port, model_topology()->ports, model_my_host()->ports)
            if (port->link == MODEL_IB && model_gid_index(port, &gid, -1) >= 0)
                return use_port(id, port, address->ip, false);
        return cm_refuse(ENODEV, "no InfiniBand port of this host has GID %s",
                         MODEL_IP_TEXT(address->ip));
    }
    if (model_ip_is_link_local(address->ip) && !address->scope)
        return cm_refuse(EINVAL, "%s is link-local, so it needs a scope id",
                         MODEL_IP_TEXT(address->ip));
    const struct model_address *own = host_own_address(address->ip);
    if (model_my_host()->is_machine ? !machine_has_address(address->ip) : !own)
        return cm_refuse(EADDRNOTAVAIL, "%s is not an address of this host",
                         MODEL_IP_TEXT(address->ip));
    return model_my_host()->is_machine ? use_port(id, model_port_at(0), address->ip, true)
                                       : use_address(id, own);
}

static int bind_address(struct cm_id *id, const struct cm_address *address, bool may_listen)
{
    struct cm_end unbound = id->local;
    if (id->state != CM_IDLE)
        return cm_refuse_state(id, "unbound");
    id->local.address = *address;
    int error = cm_is_wildcard(address) ? 0 : find_device(id, address);
    if (error || (error = cm_take_port(id, may_listen))) {
        id->local = unbound;
        id->interface = NULL;
        return error;
    }
    id->state = CM_BOUND;
    return 0;
}

int cm_bind(struct cm_id *id, const struct cm_address *address)
{
    return bind_address(id, address, true);
}

static void set_source(struct cm_id *id, struct model_ip ip, uint32_t scope)
{
    if (cm_is_wildcard(&id->local.address)) {
        id->local.address.ip = ip;
        id->local.address.scope = model_ip_is_link_local(ip) ? scope : 0;
    }
}

/* To this host itself, through one port. */
static int resolve_to_self(struct cm_id *id)
{
    struct cm_address *target = &id->peer.address;
    bool is_ib = target->family == AF_IB;
    if (model_ip_is_any(target->ip))
        target->ip = model_ip_loopback(target->family == AF_INET);
    int error =
        cm_port(&id->local) ? 0 : use_port(id, first_port(is_ib ? target : NULL), target->ip, true);
    if (error)
        return error;
    set_source(id, target->ip, target->scope);
    id->peer.gid = id->local.gid;
    id->peer.port_index = id->local.port_index;
    return 0;
}

static int resolve_gid(struct cm_id *id)
{
    const struct cm_address *target = &id->peer.address;
    if (!cm_port(&id->local)) {
        const struct model_port *port = first_port(target);
        if (!port)
            return cm_refuse(ENODEV,
                             "no InfiniBand port has both the subnet prefix of %s and P_Key %#x",
                             MODEL_IP_TEXT(target->ip), target->pkey);
        use_port(id, port, target->ip, true);
        id->local.pkey = id->local.address.pkey = target->pkey;
        set_source(id, model_gid_to_ip(&id->local.gid), 0);
    }
    id->peer.gid = model_ip_to_gid(target->ip);
    return 0;
}

/* A group is reached through the interface that is bound, or else the first with RDMA. */
static int resolve_group(struct cm_id *id)
{
    bool v4 = id->peer.address.family == AF_INET;
    if (cm_port(&id->local))
        return 0;
    if (model_my_host()->is_machine) {
        set_source(id, model_ip_loopback(v4), 0);
        return use_port(id, model_port_at(0), model_ip_loopback(v4), true);
    }
    MODEL_EACH (address, model_topology()->addresses, model_my_host()->addresses) {
        const struct model_interface *interface = host_interface_of(address);
        if (model_ip_is_v4(address->ip) == v4 && host_port_of(interface) &&
            host_has_carrier(interface)) {
            set_source(id, address->ip, interface->ifindex);
            return use_address(id, address);
        }
    }
    return cm_refuse(ENODEV, "no RDMA interface can reach the group %s",
                     MODEL_IP_TEXT(id->peer.address.ip));
}

/* Why RDMA cannot take the route from the id's port; or NULL, having filled in the far end. */
static const char *reach_target(struct cm_id *id, struct host_route route)
{
    const char *obstacle = host_route_obstacle(route);
    if (obstacle)
        return obstacle;
    const struct model_port *port = host_port_of(host_interface_of(route.target));
    const struct model_gid *entry = port ? gid_for(port, route.target->ip, false) : NULL;
    if (!entry)
        return "no RDMA port has that address";
    enum model_reach reach = model_reach(cm_port(&id->local), port);
    if (reach == MODEL_REACHED && model_gid_index(port, &entry->gid, id->path.gid_type) < 0)
        reach = MODEL_GID_TYPE_MISMATCH;
    if (reach != MODEL_REACHED)
        return model_reach_text(reach);
    id->peer.gid = entry->gid;
    id->peer.port_index = port->index;
    return NULL;
}

static int resolve_across(struct cm_id *id)
{
    struct model_ip target = id->peer.address.ip;
    const struct model_address *bound = host_own_address(id->local.address.ip);
    struct host_route route;
    if (model_my_host()->is_machine || !host_find_route(target, bound, &route))
        return cm_refuse(ENETUNREACH, "the fabric has no route from this host to %s",
                         MODEL_IP_TEXT(target));
    if (bound) /* which fixes the device */
        route.source = bound;
    const struct model_interface *way_out = host_interface_of(route.source);
    if (!host_port_of(way_out))
        return cm_refuse(ENODEV, "the route to %s leaves by %s, which is on no RDMA port",
                         MODEL_IP_TEXT(target), way_out->name);
    int error = bound ? 0 : use_address(id, route.source);
    if (error)
        return error;
    const char *obstacle = reach_target(id, route);
    if (obstacle)
        return cm_refuse(EHOSTUNREACH, "cannot reach %s from %s: %s", MODEL_IP_TEXT(target),
                         MODEL_IP_TEXT(route.source->ip), obstacle);
    set_source(id, route.source->ip, id->interface->ifindex);
    return 0;
}

static int resolve(struct cm_id *id)
{
    const struct cm_address *target = &id->peer.address;
    if (cm_is_wildcard(target))
        return resolve_to_self(id);
    if (target->family == AF_IB)
        return resolve_gid(id);
    if (model_ip_is_multicast(target->ip))
        return resolve_group(id);
    if (model_my_host()->is_machine && machine_has_address(target->ip))
        return resolve_to_self(id);
    return resolve_across(id);
}

int cm_resolve_address(struct cm_id *id, const struct cm_address *source,
                       const struct cm_address *target)
{
    struct cm_address any = {.family = target->family,
                             .ip = model_ip_any(target->family == AF_INET)};
    int error = id->state == CM_IDLE ? bind_address(id, source->family ? source : &any, false) : 0;
    if (error)
        return error;
    if (id->state != CM_BOUND)
        return cm_refuse_state(id, "new or only bound");
    if (id->local.address.family != target->family)
        return cm_refuse(EINVAL, "the source and destination differ in family");
    if (target->family == AF_INET6 && model_ip_is_link_local(target->ip) && !target->scope)
        return cm_refuse(EINVAL, "%s is link-local, so it needs a scope id",
                         MODEL_IP_TEXT(target->ip));

    struct cm_end bound = id->local;
    id->peer.address = *target;
    error = resolve(id);
    if (error) {
        id->local = bound;
        id->peer.address.family = 0;
    } else {
        id->peer.pkey = id->local.pkey;
        id->state = CM_ADDR_RESOLVED;
        cm_release_tcp_port(id);
    }
    /* The kernel needs no network to resolve these, and so answers at once. */
    if (error && (target->family == AF_IB || cm_is_wildcard(target)))
        return error;
    cm_raise(id, error ? CM_EVENT_ADDR_ERROR : CM_EVENT_ADDR_RESOLVED, -error);
    return 0;
}

/* What the subnet administrator answers. */
static int query_path_record(struct cm_id *id)
{
    const struct model_port *from = cm_port(&id->local);
    const struct model_port *to = model_port_with_gid(from, &id->peer.gid);
    enum model_reach reach = to ? model_reach(from, to) : MODEL_NO_SUCH_GID;
    if (reach != MODEL_REACHED)
        return cm_refuse(reach == MODEL_SOURCE_DOWN ? ETIMEDOUT : EINVAL,
                         "no path from %s to GID %s: %s", MODEL_PORT_TEXT(from),
                         MODEL_IP_TEXT(model_gid_to_ip(&id->peer.gid)), model_reach_text(reach));
    int mine = model_pkey_index(from, id->local.pkey),
        theirs = model_pkey_index(to, id->local.pkey);
    if (mine < 0 || theirs < 0 || !((from->pkeys[mine] | to->pkeys[theirs]) & MODEL_FULL_MEMBER))
        return cm_refuse(EINVAL, "%s and %s cannot talk in partition %#x", MODEL_PORT_TEXT(from),
                         MODEL_PORT_TEXT(to), id->local.pkey);
    id->peer.port_index = to->index;
    id->path.mtu = MIN(from->mtu, to->mtu);
    return 0;
}

/* Over Ethernet nobody is asked, so the MTU is the local one whatever the peer's. */
int cm_resolve_route(struct cm_id *id)
{
    if (id->state != CM_ADDR_RESOLVED)
        return cm_refuse_state(id, "fresh from rdma_resolve_addr");
    const struct model_port *port = cm_port(&id->local);
    id->path.mtu = port->mtu;
    id->path.service_level = model_topology()->networks[port->network].service_level;
    int error = port->link == MODEL_IB ? query_path_record(id) : 0;
    if (!error) {
        id->has_path = port->link != MODEL_IWARP;
        id->state = CM_ROUTE_RESOLVED;
    }
    cm_raise(id, error ? CM_EVENT_ROUTE_ERROR : CM_EVENT_ROUTE_RESOLVED, -error);
    return 0;
}
