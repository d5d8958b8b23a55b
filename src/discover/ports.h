/* Finding ports and addresses in a snapshot, and judging which of them reach a peer. */
#pragma once

#include "discover/address.h"

#include <verbena/ports.h>

enum {
    VBI_PKEY_BASE = 0x7fff /* a P_Key without its membership bit */
};

/* Loop over a list of the snapshot, and over the ports of all its devices. */
#define VBI_WALK(item, first) \
    for (__typeof__(&*(first)) item = (first); (item); (item) = (item)->next)
#define VBI_WALK_PORTS(port, host)                                  \
    for (const vb_port *(port) = vbi_next_port(host, NULL); (port); \
         (port) = vbi_next_port(host, port))

const vb_port *vbi_next_port(const vb_host *host, const vb_port *after);

/*
 * Why rdma_cm must not resolve an address from @port, or NULL if it may. A NULL @port stands for
 * whichever the routing table picks. Ask first: librdmacm crashes on a card whose GUID is zero.
 */
const char *vbi_why_no_cm(const vb_host *host, const vb_port *port);

/*
 * The port's address @own, or NULL. If several interfaces have it, the one with @peer in its
 * subnet, or else the one with the widest subnet.
 */
const vb_address *vbi_address_toward(const vb_port *port, const uint8_t own[16],
                                     const uint8_t peer[16]);

/* Whether @ip is ::1, or is in 127/8 and not in a subnet of another interface of @host. */
bool vbi_ip_is_loopback(const vb_host *host, const uint8_t ip[16]);

/* How likely a local address is to reach a remote one, most likely first. */
enum vbi_distance {
    VBI_SAME_ADDRESS,
    VBI_SAME_SUBNET,
    VBI_ROUTED,
    VBI_NO_WAY
};

/* Connecting and vb_resolve() both choose by this. @scope is that of a link-local @ip, or 0. */
enum vbi_distance vbi_distance(const vb_address *local, const uint8_t ip[16], uint32_t scope);
