/* The three families of socket address that rdma_cm takes. */
#ifndef FABRIC_CM_ADDRESS_H
#define FABRIC_CM_ADDRESS_H

#include "cm/cm.h"

/* Refuses an address of another family, or whose @size is not its family's. */
int cm_read_address(const void *bytes, size_t size, struct cm_address *address);

/* The same for the older commands, which give no size and have no room for AF_IB. */
int cm_read_ip_address(const struct sockaddr_in6 *given, struct cm_address *address);

/* Write it to a struct sockaddr_storage, and return its size. */
uint16_t cm_write_address(const struct cm_address *address, uint16_t port_space, void *bytes);

/*
 * Whether the address selects no device. In the kernel that includes loopback. On the default host
 * loopback selects the port instead, so that programs work on a machine with no other address.
 */
bool cm_is_wildcard(const struct cm_address *address);

/*
 * Whether the address lies across the wire. Loopback stays within the fabric, unless the wire's own
 * address is on loopback too.
 */
bool cm_is_across_wire(const struct cm_address *address);

/* The interface that has the wire's address. */
uint32_t cm_wire_ifindex(void);

struct cm_address_text {
    char text[INET6_ADDRSTRLEN + 16];
};

/* With its port number, for printf(); lasts until the end of the full expression. */
#define CM_ADDRESS_TEXT(address) (cm_format_address(address).text)
struct cm_address_text cm_format_address(const struct cm_address *address);

#endif
