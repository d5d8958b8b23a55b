#include "control/address.h"

#include "model/explain.h"
#include "model/faults.h"
#include "model/route.h"
#include "model/wire.h"

#include <errno.h>

enum {
    MAX_SERVICE_LEVEL = 15,
    TIMEOUT_NS = 1000 * MS
};

/* Without --strict, assume that the neighbour is still cached from before the fault. */
static bool fault_hides_next_hop(const struct model_port *port, enum model_reach reach,
                                 const struct model_arrival *arrival)
{
    if (!model_is_strict() || !model_reach_is_fault(reach) || arrival->port->host == port->host)
        return false;
    return !arrival->is_routed || reach == MODEL_SOURCE_DOWN || reach == MODEL_SOURCE_OFF;
}

/* The kernel looks for the next hop only, so what a router will drop is accepted here. */
static int look_up(const struct model_port *port, const struct ibv_ah_attr *address,
                   enum model_reach *reach)
{
    struct model_ip target = model_gid_to_ip(&address->grh.dgid);
    const struct model_gid *source = model_port_gid(port, address->grh.sgid_index);
    bool is_v1 = source && source->type == IBV_GID_TYPE_ROCE_V1;
    /* RoCE v1 derives the MAC address from a link-local GID, with no neighbour lookup. */
    if (address_is_multicast(port, address) || (is_v1 && model_ip_is_link_local(target)))
        return 0;
    if (model_is_across_wire(target)) /* The kernel finds the next hop when a packet leaves. */
        return 0;
    struct model_arrival arrival;
    switch (*reach = model_route(port, address, &arrival)) {
    case MODEL_NOT_ROUTED: /* With no route, IPv4 still tries the link. */
        return model_ip_is_v4(target) ? ETIMEDOUT : ENETUNREACH;
    case MODEL_NO_SUCH_GID:
    case MODEL_OTHER_NETWORK:
    case MODEL_OTHER_VLAN:
    case MODEL_LINK_LOCAL_ELSEWHERE:
        return ETIMEDOUT;
    default:
        return fault_hides_next_hop(port, *reach, &arrival) ? ETIMEDOUT : 0;
    }
}

/* On RoCE the kernel looks up the next hop's MAC address. Returns 0 or an errno, explained. */
static int neighbour_check(const char *call, const struct model_port *port,
                           const struct ibv_ah_attr *address)
{
    enum model_reach reach = MODEL_REACHED;
    int error = look_up(port, address, &reach);
    if (!error)
        return 0;
    return model_refuse(error, "%s: RoCE finds the peer's MAC address now, and cannot: %s: %s",
                        call, GID_TEXT(&address->grh.dgid), model_reach_text(reach));
}

void neighbour_await(const struct model_device *device, const struct ibv_ah_attr *address)
{
    if (!model_is_strict())
        return;
    const struct model_port *port = model_device_port(device, address->port_num);
    if (!port || port->link != MODEL_ROCE || model_device_is_removed(device) ||
        !address->is_global || !model_port_gid(port, address->grh.sgid_index))
        return;
    for (uint64_t now = monotonic_ns(), deadline = now + TIMEOUT_NS; now < deadline;
         now = monotonic_ns()) {
        enum model_reach reach;
        uint32_t seen = model_changes();
        if (look_up(port, address, &reach) != ETIMEDOUT)
            return;
        futex_wait(&model_state->faults.changes, seen, deadline - now);
    }
}

int check_address(const char *call, struct context *context, const struct ibv_ah_attr *address)
{
    const struct model_port *port = model_device_port(context->device, address->port_num);
    if (!port)
        return model_refuse(EINVAL, "%s: %s has no port %u; ports count from 1", call,
                            context->device->name, address->port_num);
    if (address->sl > MAX_SERVICE_LEVEL)
        return model_refuse(EINVAL, "%s: sl is %u, outside 0 to 15", call, address->sl);
    if (!address->is_global && port->link == MODEL_ROCE)
        return model_refuse(
            EINVAL, "%s: RoCE has no LIDs: set is_global, grh.dgid and grh.sgid_index", call);
    if (address->is_global && !model_port_gid(port, address->grh.sgid_index))
        return model_refuse(address->grh.sgid_index < port->gids.count ? ENODATA : EINVAL,
                            "%s: grh.sgid_index %u is an empty place in the GID table of %s", call,
                            address->grh.sgid_index, MODEL_PORT_TEXT(port));
    return port->link == MODEL_ROCE ? neighbour_check(call, port, address) : 0;
}
