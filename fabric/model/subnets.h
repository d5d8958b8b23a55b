/*
 * The links and the router inside one Ethernet network.
 *
 * A topology lists neither: both follow from its interfaces' subnets and VLANs. Nothing here
 * depends on faults, or checks that the two ends are on one network.
 */
#ifndef FABRIC_MODEL_SUBNETS_H
#define FABRIC_MODEL_SUBNETS_H

#include "model/route.h"

/* Whether the two hear each other's frames with no router between. NULL is a bare port. */
bool model_share_link(const struct model_interface *one, const struct model_interface *other);

/* One end of a RoCE packet's way. */
struct model_end {
    const struct model_port *port;
    const struct model_gid *entry; /* in the port's GID table */
};

/* Whether a packet gets across, and in *@is_routed whether through the router. */
enum model_reach model_cross_subnets(struct model_end from, struct model_end to, uint8_t hop_limit,
                                     bool *is_routed);

/* The same for a packet to a multicast group, and one port that has a member. */
enum model_reach model_cross_to_member(struct model_end from, const struct model_port *to,
                                       const struct ibv_global_route *route, bool *is_routed);

#endif
