/* A membership's packets, on the data path. */
#pragma once

#include "multicast/membership.h"

/* Create the membership's queue pair. VB_ENOTSUP: the card refuses to block loopback. */
int vbi_traffic_open(struct vbi_membership *membership, bool blocks_loopback);

/* Follow the group to where @grant puts it. */
int vbi_traffic_follow(struct vbi_membership *membership, const struct vbi_grant *grant);

void vbi_traffic_submit(vb_ep *ep, struct vbi_op *op);
