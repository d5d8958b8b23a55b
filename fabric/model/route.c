#include "model/route.h"

#include "model/faults.h"

#include <string.h>

static const char *const reasons[] = {
    [MODEL_REACHED] = "the destination can be reached",
    [MODEL_NO_SUCH_LID] = "no port has the destination LID",
    [MODEL_NO_SUCH_GID] = "no port has the destination GID",
    [MODEL_NO_SOURCE_GID] = "the source GID index names a hole in the table",
    [MODEL_GID_MISMATCH] = "the destination GID is not that of the port with the destination LID",
    [MODEL_GID_TYPE_MISMATCH] = "the two GIDs differ in RoCE version or IP family",
    [MODEL_OTHER_NETWORK] = "the two ports are on different networks",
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

enum model_reach model_reach(const struct model_port *from, const struct model_port *to)
{
    if (!share_network(from, to))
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

static enum model_reach route_by_lid(const struct model_port *from,
                                     const struct ibv_ah_attr *address,
                                     const struct model_port **to)
{
    unsigned index = address->dlid - MODEL_FIRST_LID;
    if (index >= model_topology()->port_count || model_port_at(index)->link != MODEL_IB)
        return MODEL_NO_SUCH_LID;
    *to = model_port_at(index);
    if (address->is_global && model_gid_index(*to, &address->grh.dgid, -1) < 0)
        return MODEL_GID_MISMATCH;
    return model_reach(from, *to);
}

static enum model_reach route_by_gid(const struct model_port *from,
                                     const struct ibv_global_route *route,
                                     const struct model_port **to)
{
    const struct model_gid *source = model_port_gid(from, route->sgid_index);
    *to = model_port_with_gid(from, &route->dgid);
    if (!*to)
        return MODEL_NO_SUCH_GID;
    if (!source)
        return MODEL_NO_SOURCE_GID;
    if (model_gid_index(*to, &route->dgid, source->type) < 0 ||
        model_ip_is_v4(model_gid_to_ip(&source->gid)) !=
            model_ip_is_v4(model_gid_to_ip(&route->dgid)))
        return MODEL_GID_TYPE_MISMATCH;
    return model_reach(from, *to);
}

enum model_reach model_route(const struct model_port *from, const struct ibv_ah_attr *address,
                             const struct model_port **to)
{
    *to = NULL;
    if (from->link == MODEL_IB)
        return route_by_lid(from, address, to);
    return route_by_gid(from, &address->grh, to);
}
