/* A virtual host's network interfaces as the kernel would describe them, lo included. */
#ifndef FABRIC_HOST_LINKS_H
#define FABRIC_HOST_LINKS_H

#include "model/topology.h"

enum {
    HOST_MAX_HARDWARE_ADDRESS = 20 /* IPoIB's */
};

struct host_link {
    const char *name;
    const struct model_interface *interface; /* NULL for lo */
    const struct model_port *port;           /* NULL without RDMA */
    unsigned ifindex, flags, mtu;
    uint16_t type; /* ARPHRD_ */
    uint8_t hardware_length;
    uint8_t hardware[HOST_MAX_HARDWARE_ADDRESS], broadcast[HOST_MAX_HARDWARE_ADDRESS];
    const struct model_address *addresses;
    unsigned address_count;
};

/* Indexes run from 1 without gaps. Both return false if there is no such interface. */
bool host_link_by_index(unsigned ifindex, struct host_link *link);
bool host_link_by_name(const char *name, struct host_link *link);

#endif
