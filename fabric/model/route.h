/*
 * Routing: which port a packet reaches. Only this file turns an address on the wire into a port.
 *
 * A topology lists neither the links nor the router inside an Ethernet network. Both follow from
 * the subnets and VLANs of its interfaces. An InfiniBand network is one subnet, and may name a
 * router that joins it to others.
 */
#ifndef FABRIC_MODEL_ROUTE_H
#define FABRIC_MODEL_ROUTE_H

#include "model/topology.h"

/* The later a reason is listed, the further the packet got. */
enum model_reach {
    MODEL_REACHED,
    MODEL_NO_SUCH_LID,
    MODEL_NO_SUCH_GID,
    MODEL_NO_SOURCE_GID,
    MODEL_GID_MISMATCH,
    MODEL_GID_TYPE_MISMATCH,
    MODEL_OTHER_NETWORK,
    MODEL_OTHER_VLAN,
    MODEL_LINK_LOCAL_ELSEWHERE,
    MODEL_NOT_ROUTED,
    MODEL_ROUTER_DROPS_V1,
    MODEL_ROUTER_DROPS_LINK_LOCAL,
    MODEL_BEYOND_ROUTER,
    MODEL_ROUTER_NEEDS_GRH,
    MODEL_HOP_LIMIT_SPENT,
    MODEL_SOURCE_DOWN,
    MODEL_TARGET_DOWN,
    MODEL_SOURCE_REMOVED,
    MODEL_TARGET_REMOVED,
    MODEL_SOURCE_OFF,
    MODEL_TARGET_OFF,
    MODEL_PARTITIONED,
};

/* Whether the cause is an injected fault, which may be cleared later. */
static inline bool model_reach_is_fault(enum model_reach reach)
{
    return reach >= MODEL_SOURCE_DOWN && reach <= MODEL_PARTITIONED;
}

/* The reason as a clause, such as "the destination port is down". */
const char *model_reach_text(enum model_reach reach);

/* Where a packet arrives, and what its headers say there. */
struct model_arrival {
    const struct model_port *port; /* set even if a fault blocks the packet; or NULL */
    bool is_routed;                /* a router has decremented the hop limit */
    uint8_t path_bits;             /* of the destination LID */
    uint16_t source_lid;
};

/*
 * Follow a unicast address vector from a port: by LID on InfiniBand, by GID on RoCE.
 *
 * A search by GID is linear: keep the answer for as long as model_changes() stays the same.
 */
enum model_reach model_route(const struct model_port *from, const struct ibv_ah_attr *address,
                             struct model_arrival *arrival);

/* Follow a multicast address vector to one port that has a member of the group. */
enum model_reach model_route_to_member(const struct model_port *from,
                                       const struct ibv_ah_attr *address,
                                       const struct model_port *to, struct model_arrival *arrival);

/* Whether a packet can get from one port to another now, ignoring random loss. */
enum model_reach model_reach(const struct model_port *from, const struct model_port *to);

/* Whether two ports are in different InfiniBand subnets, which a router joins. */
bool model_ib_router_joins(const struct model_port *from, const struct model_port *to);

/* The LID that leads from one port to another: the router's if there is one between them. */
uint16_t model_next_lid(const struct model_port *from, const struct model_port *to);

/* The same for two hosts, given by index: it checks power and partitions. */
enum model_reach model_host_reach(unsigned from, unsigned to);

/* The port that has @gid, preferably one on the network of @from; or NULL. */
const struct model_port *model_port_with_gid(const struct model_port *from,
                                             const union ibv_gid *gid);

/* The index at which the port now has @gid with this enum ibv_gid_type (-1 for any), or -1. */
int model_gid_index(const struct model_port *port, const union ibv_gid *gid, int type);

/* Whether two interfaces are on one link, with no router between. NULL is a port without one. */
bool model_share_link(const struct model_interface *one, const struct model_interface *other);

enum {
    FIRST_MULTICAST_LID = 0xc000,
    PERMISSIVE_LID = 0xffff
};

static inline bool address_is_multicast(const struct model_port *port,
                                        const struct ibv_ah_attr *address)
{
    if (port->link == MODEL_IB)
        return address->dlid >= FIRST_MULTICAST_LID && address->dlid != PERMISSIVE_LID;
    return model_ip_is_multicast(model_gid_to_ip(&address->grh.dgid));
}

#endif
