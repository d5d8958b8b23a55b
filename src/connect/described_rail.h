/*
 * The rail that an endpoint over shm or tcp describes, where its context has a card. It carries
 * nothing, but vb_ep_query() shows it, and vb_connect_qp() connects along it.
 */
#pragma once

#include "connect/wireup.h"

/*
 * Set the card and the path of @wireup: from our port @from to the peer's @to, if both are named
 * and fit, or else a port of ours that leads to no peer. Such a path has a peer_mtu of 0.
 */
void vbi_rail_describe(struct vbi_wireup *wireup, const struct vbi_port_name *from,
                       const struct vbi_port_name *to);
