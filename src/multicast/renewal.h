/* Rejoining a multicast group after the network has dropped the membership. */
#pragma once

#include "multicast/membership.h"

int vbi_renewal_start(struct vbi_membership *membership);
void vbi_renewal_stop(struct vbi_membership *membership);

/* Bound the time that closing may take. */
void vbi_renewal_close_soon(struct vbi_membership *membership);
