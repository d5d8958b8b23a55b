#include "host/links.h"

#include "host/routing.h"
#include "model/faults.h"

#include <net/if_arp.h>

enum {
    IPOIB_HEADER_BYTES = 4,
    IPOIB_GID_OFFSET = 4
};

static const struct model_address loopback_addresses[] = {
    {.ip.bytes = {[10] = 0xff, 0xff, 127, 0, 0, 1}, .prefix_bits = 8},
    {.ip.bytes = {[15] = 1}, .prefix_bits = 128},
};

static const struct host_link loopback = {
    .name = "lo",
    .ifindex = 1,
    .flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING,
    .mtu = 65536,
    .type = ARPHRD_LOOPBACK,
    .hardware_length = 6,
    .addresses = loopback_addresses,
    .address_count = 2,
};

/* An IPoIB hardware address is a flags byte, a queue pair number and a GID. */
static void describe_ipoib(struct host_link *link)
{
    uint16_t pkey = link->interface->pkey;
    const uint8_t broadcast[] = {0x00, 0xff,      0xff, 0xff,        0xff, 0x12, 0x40,
                                 0x1b, pkey >> 8, pkey, [16] = 0xff, 0xff, 0xff, 0xff};
    link->type = ARPHRD_INFINIBAND;
    link->mtu = (128 << link->port->mtu) - IPOIB_HEADER_BYTES;
    link->hardware_length = sizeof broadcast;
    link->hardware[2] = link->ifindex >> 8;
    link->hardware[3] = link->ifindex;
    memcpy(link->hardware + IPOIB_GID_OFFSET, &model_port_gid(link->port, 0)->gid,
           sizeof(union ibv_gid));
    memcpy(link->broadcast, broadcast, sizeof broadcast);
}

/* The usual Ethernet MTU for the port's RDMA MTU. */
static unsigned ethernet_mtu(const struct model_port *port)
{
    static const unsigned by_port_mtu[] = {
        [IBV_MTU_256] = 576,   [IBV_MTU_512] = 1000,  [IBV_MTU_1024] = 1500,
        [IBV_MTU_2048] = 2200, [IBV_MTU_4096] = 9000,
    };
    return by_port_mtu[port ? port->mtu : IBV_MTU_1024];
}

bool host_link_by_index(unsigned ifindex, struct host_link *link)
{
    const struct model_topology *topology = model_topology();
    struct model_span span = model_my_host()->interfaces;
    *link = loopback;
    if (ifindex < 2 || ifindex - 2 >= span.count)
        return ifindex == loopback.ifindex;

    const struct model_interface *interface = &topology->interfaces[span.first + ifindex - 2];
    *link = (struct host_link){
        .name = interface->name,
        .interface = interface,
        .port = host_port_of(interface),
        .ifindex = ifindex,
        .flags = IFF_UP | IFF_BROADCAST | IFF_MULTICAST |
                 (host_has_carrier(interface) ? IFF_RUNNING : 0),
        .addresses = &topology->addresses[interface->addresses.first],
        .address_count = interface->addresses.count,
    };
    if (link->port && link->port->link == MODEL_IB) {
        describe_ipoib(link);
        return true;
    }
    link->type = ARPHRD_ETHER;
    link->mtu = ethernet_mtu(link->port);
    link->hardware_length = sizeof interface->mac;
    memcpy(link->hardware, interface->mac, sizeof interface->mac);
    memset(link->broadcast, 0xff, sizeof interface->mac);
    return true;
}

bool host_link_by_name(const char *name, struct host_link *link)
{
    const struct model_interface *interface =
        model_find_interface(model_topology(), model_my_host(), name);
    if (interface)
        return host_link_by_index(interface->ifindex, link);
    *link = loopback;
    return strcmp(name, loopback.name) == 0;
}
