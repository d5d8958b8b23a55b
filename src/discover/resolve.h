/* vb_resolve(), less the one step that needs the wire protocol: asking a listener what it has. */
#pragma once

#include "discover/discover.h"
#include "discover/peer.h"

typedef int vbi_ask_listener(const union vbi_sockaddr *listener, int64_t deadline,
                             struct vbi_profile *profile);

int vbi_resolve(const char *target, const vb_resolve_options *options, vbi_ask_listener *ask,
                const vb_route **route);
