/* Joining a multicast group, and leaving it. */
#ifndef VBI_MULTICAST_JOIN_H
#define VBI_MULTICAST_JOIN_H

#include "multicast/membership.h"

int vbi_membership_read_options(const char *call, vb_ctx *ctx, const char *group,
                                const vb_multicast_options *given, vb_multicast_options *options);
int vbi_membership_join(vb_ctx *ctx, const char *group, const vb_multicast_options *options,
                        bool blocks_loopback, vb_ep **ep);

/* Leave at once, keeping this thread's last failure. */
void vbi_membership_discard(vb_ep *ep);

#endif
