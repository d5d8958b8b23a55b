/* Joining a multicast group, and leaving it. */
#pragma once

#include "multicast/membership.h"

int vbi_membership_read_options(const char *call, vb_ctx *ctx, const char *group,
                                const vb_multicast_options *given, vb_multicast_options *options);
int vbi_membership_join(vb_ctx *ctx, const char *group, const vb_multicast_options *options,
                        bool blocks_loopback, vb_ep **ep);
