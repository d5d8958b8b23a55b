/* vb_resolve(), less the one step that needs the wire protocol: asking a listener what it has. */
#pragma once

#include "discover/discover.h"

/* The active ports of a peer: their IP addresses, and on InfiniBand their GUIDs. */
struct vbi_peer_ports {
    int address_count, guid_count;
    union vbi_sockaddr addresses[VBI_ADDRESSES_MAX];
    uint64_t guids[VBI_ADDRESSES_MAX];
};

typedef int vbi_ask_listener(const union vbi_sockaddr *listener, int64_t deadline,
                             struct vbi_peer_ports *ports);

int vbi_resolve(const char *target, const vb_resolve_options *options, vbi_ask_listener *ask,
                const vb_route **route);
