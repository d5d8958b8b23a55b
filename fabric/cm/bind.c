#include "cm/bind.h"

#include "cm/address.h"
#include "cm/ids.h"
#include "cm/ports.h"
#include "host/routing.h"
#include "model/faults.h"
#include "model/route.h"
#include "model/wire.h"

#include <ifaddrs.h>

void cm_attach(struct cm_id *id, const struct model_port *port)
{
    id->local.port_index = port->index;
    id->device_transitions = model_device_transitions(model_device_at(port->device));
}

static bool is_present(const struct model_port *port)
{
    return port && !model_device_is_removed(model_device_at(port->device));
}

bool cm_machine_has_address(struct model_ip ip)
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

const struct model_gid *cm_gid_for(const struct model_port *port, struct model_ip ip,
                                   uint32_t ifindex, bool any_will_do)
{
    const struct model_gid *best = NULL;
    unsigned best_rank = 0;
    for (unsigned i = 0; i < port->gids.count; i++) {
        const struct model_gid *entry = model_port_gid(port, i);
        if (!entry)
            continue;
        struct model_ip own = model_gid_to_ip(&entry->gid);
        bool exact = port->link != MODEL_ROCE || model_ip_equal(own, ip);
        bool on_interface = port->link == MODEL_ROCE && ifindex && entry->ifindex == ifindex;
        unsigned rank = 1 + (entry->type == IBV_GID_TYPE_ROCE_V2) + 2 * on_interface +
                        4 * (model_ip_is_v4(own) == model_ip_is_v4(ip)) + 8 * exact;
        if ((exact || any_will_do) && rank > best_rank) {
            best = entry;
            best_rank = rank;
        }
    }
    return best;
}

int cm_gid_index(const struct cm_id *id)
{
    const struct model_port *port = cm_port(&id->local);
    for (unsigned i = 0; i < port->gids.count; i++) {
        const struct model_gid *entry = model_port_gid(port, i);
        if (entry && entry->ifindex == id->local.ifindex && entry->type == id->path.gid_type &&
            memcmp(&entry->gid, &id->local.gid, sizeof entry->gid) == 0)
            return i;
    }
    return model_gid_index(port, &id->local.gid, id->path.gid_type);
}

static int use_gid(struct cm_id *id, const struct model_port *port, struct model_ip ip,
                   uint32_t ifindex, bool any_gid)
{
    const struct model_gid *entry =
        is_present(port) ? cm_gid_for(port, ip, ifindex, any_gid) : NULL;
    if (!port || !entry)
        return cm_refuse(ENODEV, "no RDMA port has %s", MODEL_IP_TEXT(ip));
    cm_attach(id, port);
    id->local.gid = entry->gid;
    id->local.ifindex = ifindex;
    id->path.gid_type = entry->type;
    return 0;
}

int cm_use_port(struct cm_id *id, const struct model_port *port, struct model_ip ip)
{
    return use_gid(id, port, ip, 0, true);
}

int cm_use_address(struct cm_id *id, const struct model_address *address)
{
    const struct model_interface *interface = host_interface_of(address);
    const struct model_port *port = host_port_of(interface);
    if (port && port->link == MODEL_IB && model_pkey_index(port, interface->pkey) < 0)
        return cm_refuse(ENODEV, "the P_Key of %s, %#x, is not in the table of %s", interface->name,
                         interface->pkey, MODEL_PORT_TEXT(port));
    int error = use_gid(id, port, address->ip, interface->ifindex, false);
    if (!error) {
        id->interface = interface;
        id->local.pkey = interface->pkey;
    }
    return error;
}

const struct model_port *cm_first_port(const struct cm_address *ib_target)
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

/*
 * Of the interfaces that have an address, the kernel binds to the one that got it last, or for
 * IPv6 to the first. It does not ask which of them has the routes.
 */
static const struct model_address *address_to_bind(const struct cm_address *address)
{
    const struct model_address *found = NULL;
    if (model_ip_is_link_local(address->ip))
        return host_address_on(address->ip, address->scope);
    MODEL_EACH (own, model_topology()->addresses, model_my_host()->addresses)
        if (model_ip_equal(own->ip, address->ip) && (!found || model_ip_is_v4(own->ip)))
            found = own;
    return found;
}

static int find_device(struct cm_id *id, const struct cm_address *address)
{
    if (address->family == AF_IB) {
        union ibv_gid gid = model_ip_to_gid(address->ip);
        id->local.pkey = address->pkey;
        MODEL_EACH (port, model_topology()->ports, model_my_host()->ports)
            if (port->link == MODEL_IB && model_gid_index(port, &gid, -1) >= 0)
                return use_gid(id, port, address->ip, 0, false);
        return cm_refuse(ENODEV, "no InfiniBand port of this host has GID %s",
                         MODEL_IP_TEXT(address->ip));
    }
    if (model_ip_is_link_local(address->ip) && !address->scope)
        return cm_refuse(EINVAL, "%s is link-local, so it needs a scope id",
                         MODEL_IP_TEXT(address->ip));
    const struct model_address *own = address_to_bind(address);
    if (model_my_host()->is_machine ? !cm_machine_has_address(address->ip) : !own)
        return cm_refuse(EADDRNOTAVAIL, "%s is not an address of this host",
                         MODEL_IP_TEXT(address->ip));
    bool is_loopback = model_ip_is_loopback(address->ip);
    /* As in the kernel, loopback then has no device. libfabric would offer it to its peers. */
    if (model_has_wire() && is_loopback && !model_ip_is_loopback(model_wire_address()))
        return 0;
    if (cm_is_across_wire(address) ||
        (model_has_wire() && !is_loopback && !model_ip_equal(address->ip, model_wire_address())))
        return cm_refuse(ENODEV, "no RDMA port has %s; this fabric's wire has the address %s",
                         MODEL_IP_TEXT(address->ip), MODEL_IP_TEXT(model_wire_address()));
    return model_my_host()->is_machine ? cm_use_port(id, model_port_at(0), address->ip)
                                       : cm_use_address(id, own);
}

int cm_bind(struct cm_id *id, const struct cm_address *address, bool may_listen)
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
