/* From a group's name to its address, and to the port and address to join it from. */
#pragma once

#include "transport/domain.h"
#include "transport/verbs/cm_join.h"

struct vbi_multicast_port {
    bool is_infiniband;
    uint8_t (*host_gids)[16]; /* every GID that a packet from this host may carry; free() it */
    size_t host_gid_count;
};

/*
 * Read @group, choose the first port of @domain that suits it and both @selectors, and set up @join
 * for that. Its `is_ipoib` is set already.
 */
int vbi_multicast_locate(struct vbi_domain *domain, const char *group,
                         const char *const selectors[2], struct vbi_join *join,
                         struct vbi_multicast_port *port);
