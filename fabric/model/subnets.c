#include "model/subnets.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    LAST_VLAN = 4094,
    IPV6_LINK_SCOPE = 2,
    IPV4_LINK_GROUPS = 0xe00000 /* the first three bytes of 224.0.0.0/24 */
};

/* From the usual names, eth0.7 and vlan7; 0 if it is untagged. */
static unsigned vlan_of(const struct model_interface *interface)
{
    if (!interface)
        return 0;
    const char *dot = strrchr(interface->name, '.'), *digits = dot ? dot + 1 : "";
    if (!dot && strncmp(interface->name, "vlan", strlen("vlan")) == 0)
        digits = interface->name + strlen("vlan");
    unsigned long id = digits[strspn(digits, "0123456789")] ? 0 : strtoul(digits, NULL, 10);
    return id <= LAST_VLAN ? id : 0;
}

static bool on_different_vlans(const struct model_interface *one,
                               const struct model_interface *other)
{
    return vlan_of(one) && vlan_of(other) && vlan_of(one) != vlan_of(other);
}

/* A later value tells more. */
enum subnets {
    SUBNETS_UNKNOWN, /* no two addresses are of one family, link-local ones aside */
    SUBNETS_DIFFER,
    SUBNET_SHARED
};

/* Compare @ip with the interface's subnets. A GID table may list addresses of no interface. */
static enum subnets find_subnet(const struct model_interface *interface, struct model_ip ip)
{
    enum subnets result = SUBNETS_UNKNOWN;
    if (!interface || model_ip_is_link_local(ip))
        return result;
    MODEL_EACH (address, model_topology()->addresses, interface->addresses) {
        if (model_ip_is_link_local(address->ip) ||
            model_ip_is_v4(address->ip) != model_ip_is_v4(ip))
            continue;
        if (model_ip_in_subnet(ip, address->ip, address->prefix_bits))
            return SUBNET_SHARED;
        result = SUBNETS_DIFFER;
    }
    return result;
}

static enum subnets compare_subnets(const struct model_interface *one,
                                    const struct model_interface *other)
{
    enum subnets result = SUBNETS_UNKNOWN;
    if (!other)
        return result;
    MODEL_EACH (address, model_topology()->addresses, other->addresses)
        result = MAX(result, find_subnet(one, address->ip));
    return result;
}

/* A tagged and an untagged interface in one subnet are on one link: the switch adds the tag. */
bool model_share_link(const struct model_interface *one, const struct model_interface *other)
{
    enum subnets subnets = MAX(compare_subnets(one, other), compare_subnets(other, one));
    if (subnets == SUBNETS_UNKNOWN)
        return vlan_of(one) == vlan_of(other);
    return subnets == SUBNET_SHARED && !on_different_vlans(one, other);
}

static const struct model_interface *interface_of(struct model_end end)
{
    MODEL_EACH (interface, model_topology()->interfaces, model_host_at(end.port->host)->interfaces)
        if (interface->ifindex == end.entry->ifindex)
            return interface;
    return NULL;
}

static enum model_reach cross_router(struct model_end from, uint8_t hop_limit)
{
    if (!model_topology()->networks[from.port->network].routed)
        return MODEL_NOT_ROUTED;
    if (from.entry->type != IBV_GID_TYPE_ROCE_V2)
        return MODEL_ROUTER_DROPS_V1;
    if (model_ip_is_link_local(model_gid_to_ip(&from.entry->gid)))
        return MODEL_ROUTER_DROPS_LINK_LOCAL;
    return hop_limit > 1 ? MODEL_REACHED : MODEL_HOP_LIMIT_SPENT;
}

enum model_reach model_cross_subnets(struct model_end from, struct model_end to, uint8_t hop_limit,
                                     bool *is_routed)
{
    *is_routed = false;
    if (from.port == to.port) /* the card loops it back */
        return MODEL_REACHED;
    const struct model_interface *way_out = interface_of(from), *way_in = interface_of(to);
    struct model_ip target = model_gid_to_ip(&to.entry->gid);
    enum subnets subnets = find_subnet(way_out, target);
    if (subnets == SUBNET_SHARED)
        return on_different_vlans(way_out, way_in) ? MODEL_OTHER_VLAN : MODEL_REACHED;
    if (subnets == SUBNETS_UNKNOWN && model_share_link(way_out, way_in))
        return MODEL_REACHED;
    if (model_ip_is_link_local(target))
        return MODEL_LINK_LOCAL_ELSEWHERE;
    *is_routed = true;
    return cross_router(from, hop_limit);
}

static bool has_link_scope(struct model_ip group)
{
    if (model_ip_is_v4(group))
        return model_ip_low_word(group) >> 8 == IPV4_LINK_GROUPS;
    return (group.bytes[1] & 0xf) <= IPV6_LINK_SCOPE;
}

/* A queue pair attaches to a group on a port, and so hears it on any of the port's interfaces. */
static bool port_is_on_link(const struct model_port *port, const struct model_interface *link)
{
    bool has_interface = false;
    MODEL_EACH (interface, model_topology()->interfaces, model_host_at(port->host)->interfaces) {
        if (!model_port_has_interface(port, interface))
            continue;
        if (model_share_link(link, interface))
            return true;
        has_interface = true;
    }
    return !has_interface && model_share_link(link, NULL);
}

enum model_reach model_cross_to_member(struct model_end from, const struct model_port *to,
                                       const struct ibv_global_route *route, bool *is_routed)
{
    *is_routed = from.port != to && !port_is_on_link(to, interface_of(from));
    if (!*is_routed)
        return MODEL_REACHED;
    enum model_reach reach = cross_router(from, route->hop_limit);
    bool stays = reach == MODEL_REACHED && has_link_scope(model_gid_to_ip(&route->dgid));
    return stays ? MODEL_ROUTER_DROPS_LINK_LOCAL : reach;
}
