/* Finding ports and addresses in a snapshot. */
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

bool vbi_address_has_in_subnet(const vb_address *local, const uint8_t ip[16]);

/* Other hosts may have a route to any further address of the loopback interface. */
bool vbi_address_is_loopback(const vb_address *address);

/* Whether another interface has @address too. rdma_cm binds it to either, whatever the routes. */
bool vbi_address_is_shared(const vb_host *host, const vb_address *address);

/* Whether @ip is ::1, or is in 127/8 and not in a subnet of another interface of @host. */
bool vbi_ip_is_loopback(const vb_host *host, const uint8_t ip[16]);

/* The index of @port's interface @name, or 0. */
uint32_t vbi_interface_index(const vb_port *port, const char *name);

static inline bool vbi_same_partition(uint16_t a, uint16_t b)
{
    return !((a ^ b) & VBI_PKEY_BASE);
}

/* @port's entry for the partition of @pkey, a full member's if there is one; or NULL. */
const vb_pkey *vbi_find_pkey(const vb_port *port, uint16_t pkey);

/* The same for @wanted, or if that is 0 for the first partition of which it is a full member. */
const vb_pkey *vbi_default_pkey(const vb_port *port, uint16_t wanted);
