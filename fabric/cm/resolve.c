#include "cm/resolve.h"

#include "base/raw.h"
#include "cm/address.h"
#include "cm/bind.h"
#include "cm/events.h"
#include "cm/ids.h"
#include "cm/messages.h"
#include "cm/ports.h"
#include "cm/query.h"
#include "host/routing.h"
#include "model/route.h"
#include "model/wire.h"
#include "packet/socket.h"

#include <sys/param.h>

enum {
    MAX_ACK_TIMEOUT = 31
};

static void set_source(struct cm_id *id, struct model_ip ip, uint32_t scope)
{
    if (cm_is_wildcard(&id->local.address)) {
        id->local.address.ip = ip;
        id->local.address.scope = model_ip_is_link_local(ip) ? scope : 0;
    }
}

/* Resolve an address of this host, with both ends on one port. */
static int resolve_to_self(struct cm_id *id)
{
    struct cm_address *target = &id->peer.address;
    bool is_ib = target->family == AF_IB;
    if (model_ip_is_any(target->ip))
        target->ip = model_ip_loopback(target->family == AF_INET);
    const struct model_port *port =
        cm_port(&id->local) ? NULL : cm_first_port(is_ib ? target : NULL);
    if (port && port->link == MODEL_IWARP && !model_my_host()->is_machine)
        return cm_refuse(EINVAL, "iWARP has no loopback address; use an address of its interface");
    int error = cm_port(&id->local) ? 0 : cm_use_port(id, port, target->ip);
    if (error)
        return error;
    set_source(id, target->ip, target->scope);
    id->peer.gid = id->local.gid;
    id->peer.port_index = id->local.port_index;
    id->peer.ifindex = id->local.ifindex;
    return 0;
}

static int resolve_gid(struct cm_id *id)
{
    const struct cm_address *target = &id->peer.address;
    if (!cm_port(&id->local)) {
        const struct model_port *port = cm_first_port(target);
        if (!port)
            return cm_refuse(ENODEV,
                             "no InfiniBand port has both the subnet prefix of %s and P_Key %#x",
                             MODEL_IP_TEXT(target->ip), target->pkey);
        cm_use_port(id, port, target->ip);
        id->local.pkey = id->local.address.pkey = target->pkey;
        set_source(id, model_gid_to_ip(&id->local.gid), 0);
    }
    id->peer.gid = model_ip_to_gid(target->ip);
    return 0;
}

/* Use the bound interface, or else that of the scope, or else the first with RDMA. */
static int resolve_group(struct cm_id *id)
{
    bool v4 = id->peer.address.family == AF_INET;
    uint32_t scope = id->peer.address.scope;
    if (cm_port(&id->local))
        return 0;
    if (model_my_host()->is_machine) {
        set_source(id, model_ip_loopback(v4), 0);
        return cm_use_port(id, model_port_at(0), model_ip_loopback(v4));
    }
    MODEL_EACH (address, model_topology()->addresses, model_my_host()->addresses) {
        const struct model_interface *interface = host_interface_of(address);
        if (model_ip_is_v4(address->ip) == v4 && host_port_of(interface) &&
            host_has_carrier(interface) && (!scope || interface->ifindex == scope)) {
            set_source(id, address->ip, interface->ifindex);
            return cm_use_address(id, address);
        }
    }
    return cm_refuse(ENODEV, "no RDMA interface can reach the group %s",
                     MODEL_IP_TEXT(id->peer.address.ip));
}

/* Fill in the peer's end and return NULL, or return why RDMA cannot take the route. */
static const char *reach_target(struct cm_id *id, struct host_route route)
{
    const char *obstacle = host_route_obstacle(route);
    if (obstacle)
        return obstacle;
    const struct model_interface *interface = host_interface_of(route.target);
    const struct model_port *from = cm_port(&id->local), *port = host_port_of(interface);
    const struct model_gid *entry =
        port ? cm_gid_for(port, route.target->ip, interface->ifindex, false) : NULL;
    if (!entry)
        return "no RDMA port has that address";
    struct ibv_ah_attr vector = {
        .grh = {.dgid = entry->gid, .sgid_index = cm_gid_index(id), .hop_limit = cm_hop_limit(id)},
        .is_global = true};
    enum model_reach reach = model_reach(from, port);
    if (reach == MODEL_REACHED && from->link == MODEL_ROCE)
        reach = model_route(from, &vector, &(struct model_arrival){0});
    if (reach != MODEL_REACHED)
        return model_reach_text(reach);
    id->peer.gid = entry->gid;
    id->peer.port_index = port->index;
    id->peer.ifindex = interface->ifindex;
    return NULL;
}

static bool is_out_of_time(const struct cm_id *id)
{
    return cm_now_ms() >= id->deadline_ms;
}

/* Returns EINPROGRESS while the neighbour may yet answer. */
static int resolve_across(struct cm_id *id)
{
    const struct cm_address *target = &id->peer.address;
    const struct model_address *bound = host_address_on(id->local.address.ip, id->local.ifindex);
    struct host_query query = {target->ip, bound, bound ? id->local.ifindex : 0};
    struct host_route route;
    if (model_ip_is_link_local(target->ip))
        query.ifindex = target->scope;
    if (model_my_host()->is_machine || !host_find_route(query, &route))
        return cm_refuse(ENETUNREACH, "the fabric has no route from this host to %s",
                         MODEL_IP_TEXT(target->ip));
    if (bound) /* A bound address determines the device. */
        route.source = bound;
    const struct model_interface *egress = host_interface_of(route.source);
    if (!host_port_of(egress))
        return cm_refuse(ENODEV, "the route to %s leaves by %s, which is on no RDMA port",
                         MODEL_IP_TEXT(target->ip), egress->name);
    int error = bound ? 0 : cm_use_address(id, route.source);
    if (error)
        return error;
    const char *obstacle = reach_target(id, route);
    if (obstacle && model_is_strict() && !is_out_of_time(id))
        return EINPROGRESS;
    if (obstacle)
        return cm_refuse(model_is_strict() ? ETIMEDOUT : EHOSTUNREACH,
                         "cannot reach %s from %s: %s", MODEL_IP_TEXT(target->ip),
                         MODEL_IP_TEXT(route.source->ip), obstacle);
    set_source(id, route.source->ip, id->interface->ifindex);
    return 0;
}

/* Ask the kernel for its route from the wire's address. Connecting a UDP socket sends nothing. */
static int find_real_route(struct cm_address target, int *link_mtu)
{
    struct sockaddr_storage name;
    target.family = model_ip_family(target.ip);
    target.port = ROCE_UDP_PORT;
    socklen_t length = cm_write_address(&target, 0, &name);
    int fd = socket_create();
    if (fd < 0)
        return errno;
    int error = socket_bind(fd, 0) || syscall(SYS_connect, fd, &name, length) ? errno : 0;
    *link_mtu = target.family == AF_INET ? raw_socket_option(fd, IPPROTO_IP, IP_MTU)
                                         : raw_socket_option(fd, IPPROTO_IPV6, IPV6_MTU);
    raw_close(fd);
    return error;
}

/* Whether anything has that address is found out by rdma_connect, as it is beyond a router. */
static int resolve_across_wire(struct cm_id *id)
{
    struct model_ip source = model_wire_address(), target = id->peer.address.ip;
    const struct model_port *port = model_port_at(0);
    int link_mtu = 0;
    if (!cm_is_wildcard(&id->local.address) && !model_ip_equal(id->local.address.ip, source))
        return cm_refuse(ENETUNREACH, "%s can be reached only from the wire's address, %s",
                         MODEL_IP_TEXT(target), MODEL_IP_TEXT(source));
    int error = find_real_route(id->peer.address, &link_mtu);
    if (error)
        return cm_refuse(error, "the kernel gives no route from %s to %s; see `ip route get`",
                         MODEL_IP_TEXT(source), MODEL_IP_TEXT(target));
    if ((error = cm_use_port(id, port, source)))
        return error;
    set_source(id, source, cm_wire_ifindex());
    id->local.communication_id = 0;
    id->peer.is_across_wire = true;
    id->peer.gid = model_ip_to_gid(target);
    id->peer.port_index = port->index;
    id->path.mtu = MIN(port->mtu, MAX(wire_largest_mtu(link_mtu), IBV_MTU_256));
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
    if (cm_is_across_wire(target))
        return resolve_across_wire(id);
    if (model_my_host()->is_machine && cm_machine_has_address(target->ip))
        return resolve_to_self(id);
    if (model_has_wire())
        return cm_refuse(ENETUNREACH, "%s is not of the family of the wire's address, %s",
                         MODEL_IP_TEXT(target->ip), MODEL_IP_TEXT(model_wire_address()));
    return resolve_across(id);
}

static int query_address(struct cm_id *id)
{
    struct cm_end bound = id->local;
    const struct model_interface *interface = id->interface;
    int error = resolve(id);
    if (error) {
        id->local = bound;
        id->interface = interface;
    } else {
        id->peer.pkey = id->local.pkey;
        cm_release_tcp_port(id);
    }
    id->state = !error ? CM_ADDR_RESOLVED : error == EINPROGRESS ? CM_ADDR_QUERY : CM_BOUND;
    if (id->state == CM_BOUND)
        id->peer.address.family = 0;
    return error;
}

/* Get the path record from the subnet administrator. Returns EINPROGRESS while it may yet come. */
static int query_path_record(struct cm_id *id)
{
    const struct model_port *from = cm_port(&id->local);
    const struct model_port *to = model_port_with_gid(from, &id->peer.gid);
    enum model_reach reach = to ? model_reach(from, to) : MODEL_NO_SUCH_GID;
    bool times_out = model_is_strict() && model_reach_is_fault(reach);
    if (times_out && !is_out_of_time(id))
        return EINPROGRESS;
    if (reach != MODEL_REACHED)
        return cm_refuse(times_out || reach == MODEL_SOURCE_DOWN ? ETIMEDOUT : EINVAL,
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

/* On RoCE the options shape the path, and so reach the peer. On InfiniBand they do not. */
static void apply_options(struct cm_id *id, const struct model_port *port)
{
    id->path.traffic_class =
        id->traffic_class_set ? id->traffic_class : port->default_traffic_class;
    if (id->ack_timeout_set && id->ack_timeout)
        id->path.packet_life = MIN(id->ack_timeout, MAX_ACK_TIMEOUT) - 1;
}

/* Ethernet has no path query, so the MTU is the local port's, whatever the peer's is. */
static int query_route(struct cm_id *id)
{
    const struct model_port *port = cm_port(&id->local);
    if (!id->peer.is_across_wire)
        id->path.mtu = port->mtu;
    id->path.service_level = model_topology()->networks[port->network].service_level;
    id->path.packet_life = CM_PACKET_LIFE;
    if (port->link == MODEL_ROCE)
        apply_options(id, port);
    int error = port->link == MODEL_IB ? query_path_record(id) : 0;
    id->has_path = !error && port->link != MODEL_IWARP;
    id->state = !error                 ? CM_ROUTE_RESOLVED
                : error == EINPROGRESS ? CM_ROUTE_QUERY
                                       : CM_ADDR_RESOLVED;
    return error;
}

static void report(struct cm_id *id, int error, enum cm_event_type success,
                   enum cm_event_type failure)
{
    if (error == EINPROGRESS)
        return;
    id->deadline_ms = 0;
    cm_raise(id, error ? failure : success, -error);
}

static int check_target(const struct cm_id *id, const struct cm_address *target)
{
    if (id->state != CM_BOUND)
        return cm_refuse_state(id, "new or only bound");
    if (id->local.address.family != target->family)
        return cm_refuse(EINVAL, "the source and destination differ in family");
    if (target->family != AF_INET6 || !model_ip_is_link_local(target->ip))
        return 0;
    if (!target->scope)
        return cm_refuse(EINVAL, "%s is link-local, so it needs a scope id",
                         MODEL_IP_TEXT(target->ip));
    if (id->local.ifindex && id->local.ifindex != target->scope)
        return cm_refuse(EINVAL, "the scope of %s is not %s, which the id is bound to",
                         MODEL_IP_TEXT(target->ip), id->interface->name);
    return 0;
}

int cm_resolve_address(struct cm_id *id, const struct cm_address *source,
                       const struct cm_address *target, uint32_t timeout_ms)
{
    struct cm_address any = {.family = target->family,
                             .ip = model_ip_any(target->family == AF_INET)};
    int error = id->state == CM_IDLE ? cm_bind(id, source->family ? source : &any, false) : 0;
    if (error || (error = check_target(id, target)))
        return error;
    id->peer.address = *target;
    id->deadline_ms = cm_now_ms() + timeout_ms;
    error = query_address(id);
    /* The kernel finds these errors without the network, so the call itself fails. */
    if (error == ENETUNREACH || (error && (target->family == AF_IB || cm_is_wildcard(target) ||
                                           cm_is_across_wire(target)))) {
        id->deadline_ms = 0;
        return error;
    }
    report(id, error, CM_EVENT_ADDR_RESOLVED, CM_EVENT_ADDR_ERROR);
    return 0;
}

int cm_resolve_route(struct cm_id *id, uint32_t timeout_ms)
{
    if (id->state != CM_ADDR_RESOLVED)
        return cm_refuse_state(id, "fresh from rdma_resolve_addr");
    if (cm_port(&id->local)->link == MODEL_ROCE && !id->interface && !model_my_host()->is_machine)
        return cm_refuse(ENODEV, "RoCE has no route to %s; use an address of its interface",
                         MODEL_IP_TEXT(id->peer.address.ip));
    id->deadline_ms = cm_now_ms() + timeout_ms;
    report(id, query_route(id), CM_EVENT_ROUTE_RESOLVED, CM_EVENT_ROUTE_ERROR);
    return 0;
}

void cm_continue_query(struct cm_id *id)
{
    const char *call = cm_call;
    bool is_address = id->state == CM_ADDR_QUERY;
    cm_call = is_address ? "rdma_resolve_addr" : "rdma_resolve_route";
    if (is_address)
        report(id, query_address(id), CM_EVENT_ADDR_RESOLVED, CM_EVENT_ADDR_ERROR);
    else
        report(id, query_route(id), CM_EVENT_ROUTE_RESOLVED, CM_EVENT_ROUTE_ERROR);
    cm_call = call;
}
