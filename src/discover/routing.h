/* Questions to the kernel's IP routing table. */
#pragma once

#include "discover/ports.h"

/* A netlink socket, opened by the first question. All zeros is a new one. */
struct vbi_routing {
    bool is_open;
    int fd;
};

enum vbi_next_hop {
    VBI_HOP_NONE, /* no route leaves by that interface */
    VBI_HOP_ON_LINK,
    VBI_HOP_ROUTER,
};

/*
 * Where a packet from @local to @ip goes, if it must leave by @local's interface. The kernel asks
 * the same for a GID, so source rules and VRFs count.
 */
enum vbi_next_hop vbi_routing_ask(struct vbi_routing *routing, const vb_address *local,
                                  const uint8_t ip[16]);
void vbi_routing_close(struct vbi_routing *routing);

/*
 * The address of @port that is @own and sends to @peer, or NULL. This decides the GID index where
 * several interfaces have one address.
 */
const vb_address *vbi_address_toward(const vb_port *port, const uint8_t own[16],
                                     const uint8_t peer[16]);
