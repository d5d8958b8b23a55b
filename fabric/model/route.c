#include "model/route.h"

#include "model/faults.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    LAST_VLAN = 4094,
    IPV6_LINK_SCOPE = 2,
    IPV4_LINK_GROUPS = 0xe00000 /* the first three bytes of 224.0.0.0/24 */
};

static const char *const reasons[] = {
    [MODEL_REACHED] = "the destination can be reached",
    [MODEL_NO_SUCH_LID] = "no port has the destination LID",
    [MODEL_NO_SUCH_GID] = "no port has the destination GID",
    [MODEL_NO_SOURCE_GID] = "the source GID index names a hole in the table",
    [MODEL_GID_MISMATCH] = "the destination GID is not that of the port with the destination LID",
    [MODEL_GID_TYPE_MISMATCH] = "the two GIDs differ in RoCE version or IP family",
    [MODEL_OTHER_NETWORK] = "the two ports are on different networks",
    [MODEL_OTHER_VLAN] = "the destination is on another VLAN; choose the source GID of that VLAN",
    [MODEL_LINK_LOCAL_ELSEWHERE] =
        "the destination GID is link-local, and on another subnet or VLAN",
    [MODEL_NOT_ROUTED] = "the destination is on another subnet, and the network is not routed",
    [MODEL_ROUTER_DROPS_V1] =
        "RoCE v1 does not cross the router between the two subnets; use a RoCE v2 GID",
    [MODEL_ROUTER_DROPS_LINK_LOCAL] =
        "a link-local GID does not cross the router between the two subnets",
    [MODEL_BEYOND_ROUTER] =
        "that LID is in another subnet; send to the router's, which the path record gives",
    [MODEL_ROUTER_NEEDS_GRH] = "the router forwards by GID; set is_global and grh.dgid",
    [MODEL_HOP_LIMIT_SPENT] =
        "the router between the two subnets drops a hop limit below 2; raise grh.hop_limit",
    [MODEL_SOURCE_DOWN] = "the local port is down",
    [MODEL_TARGET_DOWN] = "the destination port is down",
    [MODEL_SOURCE_REMOVED] = "the local device has been removed",
    [MODEL_TARGET_REMOVED] = "the destination device has been removed",
    [MODEL_SOURCE_OFF] = "this host is powered off",
    [MODEL_TARGET_OFF] = "the destination host is powered off",
    [MODEL_PARTITIONED] = "a partition separates the two hosts",
};

const char *model_reach_text(enum model_reach reach)
{
    return reasons[reach];
}

enum model_reach model_host_reach(unsigned from, unsigned to)
{
    if (model_host_is_off(from))
        return MODEL_SOURCE_OFF;
    if (model_host_is_off(to))
        return MODEL_TARGET_OFF;
    return model_hosts_are_partitioned(from, to) ? MODEL_PARTITIONED : MODEL_REACHED;
}

static bool share_network(const struct model_port *from, const struct model_port *to)
{
    return from->network == to->network && from->link == to->link;
}

static const struct model_network *network_of(const struct model_port *port)
{
    return &model_topology()->networks[port->network];
}

bool model_ib_router_joins(const struct model_port *from, const struct model_port *to)
{
    return from->network != to->network && from->link == MODEL_IB && to->link == MODEL_IB &&
           network_of(from)->router_lid &&
           strcmp(network_of(from)->router, network_of(to)->router) == 0;
}

uint16_t model_next_lid(const struct model_port *from, const struct model_port *to)
{
    return model_ib_router_joins(from, to) ? network_of(from)->router_lid : to->lid;
}

enum model_reach model_reach(const struct model_port *from, const struct model_port *to)
{
    if (!share_network(from, to) && !model_ib_router_joins(from, to))
        return MODEL_OTHER_NETWORK;
    if (model_device_is_removed(model_device_at(from->device)))
        return MODEL_SOURCE_REMOVED;
    if (model_device_is_removed(model_device_at(to->device)))
        return MODEL_TARGET_REMOVED;
    if (!model_port_is_up(from))
        return MODEL_SOURCE_DOWN;
    if (!model_port_is_up(to))
        return MODEL_TARGET_DOWN;
    return model_host_reach(from->host, to->host);
}

int model_gid_index(const struct model_port *port, const union ibv_gid *gid, int type)
{
    for (unsigned index = 0; index < port->gids.count; index++) {
        const struct model_gid *entry = model_port_gid(port, index);
        if (entry && (type < 0 || entry->type == type) &&
            memcmp(entry->gid.raw, gid->raw, sizeof gid->raw) == 0)
            return index;
    }
    return -1;
}

/* Both ports of a bond have its GIDs, and link-local ones may repeat on other networks. */
const struct model_port *model_port_with_gid(const struct model_port *from,
                                             const union ibv_gid *gid)
{
    const struct model_port *best = NULL;
    for (unsigned i = 0; i < model_topology()->port_count; i++) {
        const struct model_port *port = model_port_at(i);
        if (model_gid_index(port, gid, -1) < 0)
            continue;
        if (model_reach(from, port) == MODEL_REACHED)
            return port;
        if (!best || share_network(from, port))
            best = port;
    }
    return best;
}

/* A LID that a topology gives may repeat on other networks. */
static const struct model_port *port_with_lid(const struct model_port *from, unsigned lid)
{
    unsigned count = model_topology()->port_count, likely = lid - MODEL_FIRST_LID;
    const struct model_port *elsewhere = NULL;
    for (unsigned i = 0; i < count; i++) {
        const struct model_port *port = model_port_at(likely < count ? (likely + i) % count : i);
        if (!model_port_has_lid(port, lid))
            continue;
        if (share_network(from, port))
            return port;
        elsewhere = port;
    }
    return elsewhere;
}

/* A card ignores the path bits that its LMC has no room for. */
static uint16_t source_lid(const struct model_port *from, const struct ibv_ah_attr *address)
{
    return from->lid | (address->src_path_bits & ((1u << from->lmc) - 1));
}

/* The router finds the port by its GID, and sends the packet on from its own LID in that subnet. */
static enum model_reach route_by_ib_router(const struct model_port *from,
                                           const struct ibv_ah_attr *address,
                                           struct model_arrival *arrival)
{
    if (!address->is_global)
        return MODEL_ROUTER_NEEDS_GRH;
    const struct model_port *to = arrival->port = model_port_with_gid(from, &address->grh.dgid);
    if (!to)
        return MODEL_NO_SUCH_GID;
    if (!model_ib_router_joins(from, to))
        return share_network(from, to) ? MODEL_GID_MISMATCH : MODEL_OTHER_NETWORK;
    arrival->is_routed = true;
    arrival->source_lid = network_of(to)->router_lid;
    return address->grh.hop_limit > 1 ? model_reach(from, to) : MODEL_HOP_LIMIT_SPENT;
}

static enum model_reach route_by_lid(const struct model_port *from,
                                     const struct ibv_ah_attr *address,
                                     struct model_arrival *arrival)
{
    if (address->dlid && address->dlid == network_of(from)->router_lid)
        return route_by_ib_router(from, address, arrival);
    const struct model_port *to = arrival->port = port_with_lid(from, address->dlid);
    if (!to)
        return MODEL_NO_SUCH_LID;
    if (model_ib_router_joins(from, to))
        return MODEL_BEYOND_ROUTER;
    arrival->path_bits = address->dlid - to->lid;
    if (address->is_global && model_gid_index(to, &address->grh.dgid, -1) < 0)
        return MODEL_GID_MISMATCH;
    return model_reach(from, to);
}

/* One end of a RoCE packet's path. */
struct path_end {
    const struct model_port *port;
    const struct model_gid *entry; /* in the port's GID table */
};

/* The VLAN in a name such as eth0.7 or vlan7; 0 if the interface is untagged. */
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

/* In order of precedence, so that two results combine with MAX(). */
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

static const struct model_interface *interface_of(struct path_end end)
{
    MODEL_EACH (interface, model_topology()->interfaces, model_host_at(end.port->host)->interfaces)
        if (interface->ifindex == end.entry->ifindex)
            return interface;
    return NULL;
}

static enum model_reach cross_router(struct path_end from, uint8_t hop_limit)
{
    if (!network_of(from.port)->routed)
        return MODEL_NOT_ROUTED;
    if (from.entry->type != IBV_GID_TYPE_ROCE_V2)
        return MODEL_ROUTER_DROPS_V1;
    if (model_ip_is_link_local(model_gid_to_ip(&from.entry->gid)))
        return MODEL_ROUTER_DROPS_LINK_LOCAL;
    return hop_limit > 1 ? MODEL_REACHED : MODEL_HOP_LIMIT_SPENT;
}

/* Whether a packet gets across, and in *@is_routed whether through the router. */
static enum model_reach cross_subnets(struct path_end from, struct path_end to, uint8_t hop_limit,
                                      bool *is_routed)
{
    *is_routed = false;
    if (from.port == to.port) /* the card loops it back */
        return MODEL_REACHED;
    const struct model_interface *egress = interface_of(from), *ingress = interface_of(to);
    struct model_ip target = model_gid_to_ip(&to.entry->gid);
    enum subnets subnets = find_subnet(egress, target);
    if (subnets == SUBNET_SHARED)
        return on_different_vlans(egress, ingress) ? MODEL_OTHER_VLAN : MODEL_REACHED;
    if (subnets == SUBNETS_UNKNOWN && model_share_link(egress, ingress))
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

/* A queue pair attaches to a group on a port, so it receives on any of the port's interfaces. */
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

/* The same for a packet to a multicast group, and one port that has a member. */
static enum model_reach cross_to_member(struct path_end from, const struct model_port *to,
                                        const struct ibv_global_route *route, bool *is_routed)
{
    *is_routed = from.port != to && !port_is_on_link(to, interface_of(from));
    if (!*is_routed)
        return MODEL_REACHED;
    enum model_reach reach = cross_router(from, route->hop_limit);
    bool stays = reach == MODEL_REACHED && has_link_scope(model_gid_to_ip(&route->dgid));
    return stays ? MODEL_ROUTER_DROPS_LINK_LOCAL : reach;
}

static enum model_reach reach_gid(struct path_end from, struct path_end to, uint8_t hop_limit,
                                  bool *is_routed)
{
    if (!from.entry)
        return MODEL_NO_SOURCE_GID;
    if (to.entry->type != from.entry->type || model_ip_is_v4(model_gid_to_ip(&from.entry->gid)) !=
                                                  model_ip_is_v4(model_gid_to_ip(&to.entry->gid)))
        return MODEL_GID_TYPE_MISMATCH;
    if (!share_network(from.port, to.port))
        return MODEL_OTHER_NETWORK;
    enum model_reach reach = cross_subnets(from, to, hop_limit, is_routed);
    return reach == MODEL_REACHED ? model_reach(from.port, to.port) : reach;
}

/*
 * A GID may be in many entries: as v1 and v2, on VLANs, on both ports of a bond, on other networks.
 * The packet goes to the first that it can reach. If none, report the one that it got closest to.
 */
static enum model_reach route_by_gid(const struct model_port *from,
                                     const struct ibv_global_route *route,
                                     struct model_arrival *arrival)
{
    struct path_end source = {from, model_port_gid(from, route->sgid_index)};
    enum model_reach nearest = MODEL_NO_SUCH_GID;
    unsigned best_rank = 0;
    for (unsigned i = 0; i < model_topology()->port_count; i++) {
        const struct model_port *port = model_port_at(i);
        /* A fault moves entries, which does not matter here. */
        MODEL_EACH (entry, model_topology()->gids, port->gids) {
            if (!entry->valid || memcmp(&entry->gid, &route->dgid, sizeof route->dgid) != 0)
                continue;
            enum model_reach reach = reach_gid(source, (struct path_end){port, entry},
                                               route->hop_limit, &arrival->is_routed);
            if (reach == MODEL_REACHED) {
                arrival->port = port;
                return reach;
            }
            unsigned rank = reach + (share_network(from, port) ? MODEL_PARTITIONED : 0);
            if (rank >= best_rank) {
                best_rank = rank;
                nearest = reach;
                arrival->port = port;
            }
        }
    }
    return nearest;
}

enum model_reach model_route(const struct model_port *from, const struct ibv_ah_attr *address,
                             struct model_arrival *arrival)
{
    *arrival = (struct model_arrival){.source_lid = source_lid(from, address)};
    if (from->link == MODEL_IB)
        return route_by_lid(from, address, arrival);
    return route_by_gid(from, &address->grh, arrival);
}

enum model_reach model_route_to_member(const struct model_port *from,
                                       const struct ibv_ah_attr *address,
                                       const struct model_port *to, struct model_arrival *arrival)
{
    *arrival = (struct model_arrival){.port = to, .source_lid = source_lid(from, address)};
    enum model_reach reach = share_network(from, to) ? model_reach(from, to) : MODEL_OTHER_NETWORK;
    if (reach != MODEL_REACHED || from->link == MODEL_IB)
        return reach;
    struct path_end source = {from, model_port_gid(from, address->grh.sgid_index)};
    if (!source.entry)
        return MODEL_NO_SOURCE_GID;
    return cross_to_member(source, to, &address->grh, &arrival->is_routed);
}
