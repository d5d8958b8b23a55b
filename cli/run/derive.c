#include "run/derive.h"

#include <endian.h>

enum {
    SHORTEST_ROCE_TABLE = 32
};

/* Locally administered, with "vb" for a vendor. */
#define GUID_BASE UINT64_C(0x0276620000000000)
#define LINK_LOCAL_PREFIX UINT64_C(0xfe80000000000000)
#define SITE_LOCAL_PREFIX UINT64_C(0xfec0000000000000)

static struct model_host *last_host(struct model_topology *topology)
{
    return &topology->hosts[topology->host_count - 1];
}

struct model_network *topology_add_network(struct model_topology *topology)
{
    if (topology->network_count == MODEL_MAX_NETWORKS)
        return NULL;
    struct model_network *network = &topology->networks[topology->network_count++];
    network->routed = true;
    network->latency_ns = MODEL_DEFAULT_LATENCY_NS;
    return network;
}

struct model_host *topology_add_host(struct model_topology *topology)
{
    if (topology->host_count == MODEL_MAX_HOSTS)
        return NULL;
    struct model_host *host = &topology->hosts[topology->host_count];
    host->index = topology->host_count++;
    host->memlock_bytes = MODEL_NO_MEMLOCK;
    host->accelerators.first = topology->accelerator_count;
    host->devices.first = topology->device_count;
    host->ports.first = topology->port_count;
    host->interfaces.first = topology->interface_count;
    host->addresses.first = topology->address_count;
    return host;
}

struct model_interface *topology_add_interface(struct model_topology *topology)
{
    if (topology->interface_count == MODEL_MAX_INTERFACES)
        return NULL;
    struct model_host *host = last_host(topology);
    struct model_interface *interface = &topology->interfaces[topology->interface_count];
    interface->index = topology->interface_count++;
    interface->host = host->index;
    interface->port = interface->standby_port = interface->parent = MODEL_NONE;
    interface->pkey = MODEL_DEFAULT_PKEY;
    interface->ifindex = 2 + host->interfaces.count++; /* 1 is lo */
    interface->addresses.first = topology->address_count;
    const uint8_t mac[] = {
        0x02, 0x76, 0x62, host->index, interface->ifindex >> 8, interface->ifindex};
    memcpy(interface->mac, mac, sizeof mac);
    return interface;
}

struct model_address *topology_add_address(struct model_topology *topology)
{
    if (topology->address_count == MODEL_MAX_ADDRESSES)
        return NULL;
    struct model_address *address = &topology->addresses[topology->address_count];
    address->index = topology->address_count++;
    address->interface = topology->interface_count - 1;
    topology->interfaces[address->interface].addresses.count++;
    last_host(topology)->addresses.count++;
    return address;
}

static uint64_t derived_guid(const struct model_host *host, unsigned port_number)
{
    return GUID_BASE | (uint64_t)(host->index + 1) << 20 | host->devices.count << 8 | port_number;
}

/* An IPv4 address fits whole. An IPv6 one is taken modulo a prime, so that near ones differ. */
uint64_t topology_guid_of_address(struct model_ip ip)
{
    const uint64_t v4_mark = UINT64_C(1) << 32, v6_mark = UINT64_C(1) << 39, prime = v6_mark - 7;
    uint64_t remainder = 0;
    if (model_ip_is_v4(ip))
        return GUID_BASE | v4_mark | model_ip_low_word(ip);
    for (size_t i = 0; i < sizeof ip.bytes; i++)
        remainder = (remainder << 8 | ip.bytes[i]) % prime;
    return GUID_BASE | v6_mark | remainder;
}

struct model_device *topology_add_device(struct model_topology *topology)
{
    if (topology->device_count == MODEL_MAX_DEVICES)
        return NULL;
    struct model_host *host = last_host(topology);
    struct model_device *device = &topology->devices[topology->device_count];
    device->index = topology->device_count++;
    device->host = host->index;
    device->ports.first = topology->port_count;
    device->pci = (struct model_pci){{host->devices.count << 3}, 1, -1};
    host->devices.count++;
    device->node_guid = derived_guid(host, 0);
    device->max_qp = INT32_MAX;
    device->max_mr_size = UINT64_MAX;
    return device;
}

struct model_pci *topology_add_accelerator(struct model_topology *topology)
{
    if (topology->accelerator_count == MODEL_MAX_ACCELERATORS)
        return NULL;
    struct model_pci *accelerator = &topology->accelerators[topology->accelerator_count++];
    last_host(topology)->accelerators.count++;
    accelerator->numa_node = -1;
    return accelerator;
}

struct model_port *topology_add_port(struct model_topology *topology, enum model_link link)
{
    struct model_device *device = &topology->devices[topology->device_count - 1];
    if (topology->port_count == MODEL_MAX_PORTS || device->ports.count == MODEL_MAX_DEVICE_PORTS)
        return NULL;
    struct model_port *port = &topology->ports[topology->port_count];
    port->index = topology->port_count++;
    port->host = device->host;
    port->device = device->index;
    port->number = ++device->ports.count;
    port->link = link;
    port->mtu = link == MODEL_IB ? IBV_MTU_4096 : IBV_MTU_1024;
    port->speed_mbps = MODEL_DEFAULT_SPEED_MBPS;
    port->messages_per_s = MODEL_DEFAULT_MESSAGES_PER_S;
    port->guid = derived_guid(last_host(topology), port->number);
    last_host(topology)->ports.count++;
    if (link == MODEL_IWARP) {
        device->is_iwarp = true;
        device->without |= MODEL_XRC | MODEL_ATOMICS | MODEL_MULTICAST;
    }
    return port;
}

/* The interface that the port's others are stacked on, or NULL. */
static const struct model_interface *base_interface(struct model_topology *topology,
                                                    const struct model_port *port)
{
    MODEL_EACH (interface, topology->interfaces, last_host(topology)->interfaces)
        if (model_port_has_interface(port, interface) && interface->pkey == MODEL_DEFAULT_PKEY)
            return interface;
    return NULL;
}

static void derive_partitions(struct model_topology *topology, struct model_port *port)
{
    const struct model_interface *base = base_interface(topology, port);
    bool given = port->pkey_count;
    if (!given && port->link != MODEL_IWARP)
        port->pkeys[port->pkey_count++] = MODEL_DEFAULT_PKEY;
    MODEL_EACH (interface, topology->interfaces, last_host(topology)->interfaces) {
        if (interface->port != port->index || interface->pkey == MODEL_DEFAULT_PKEY)
            continue;
        interface->parent = base ? base->index : MODEL_NONE;
        if (!given && port->pkey_count < MODEL_MAX_PORT_PKEYS &&
            model_pkey_index(port, interface->pkey) < 0)
            port->pkeys[port->pkey_count++] = interface->pkey;
    }
}

static bool prefix_is_taken(const struct model_topology *topology, uint64_t prefix)
{
    for (unsigned i = 0; i < topology->network_count; i++)
        if (topology->networks[i].prefix == prefix)
            return true;
    return false;
}

/*
 * Each InfiniBand network is a subnet with a prefix of its own. The first has the default one,
 * unless it has a router, which forwards no link-local GID.
 */
static uint64_t subnet_prefix(struct model_topology *topology, const struct model_port *port)
{
    struct model_network *network = &topology->networks[port->network];
    uint64_t first = *network->router ? SITE_LOCAL_PREFIX : LINK_LOCAL_PREFIX;
    for (uint64_t prefix = first; !network->prefix; prefix++)
        if (!prefix_is_taken(topology, prefix))
            network->prefix = prefix;
    return network->prefix;
}

static union ibv_gid gid_of_halves(uint64_t prefix, uint64_t id)
{
    return (union ibv_gid){.global = {htobe64(prefix), htobe64(id)}};
}

static bool add_roce_pair(struct model_gid *table, unsigned *count, union ibv_gid gid,
                          uint32_t ifindex)
{
    if (*count + 2 > MODEL_MAX_PORT_GIDS)
        return false;
    table[(*count)++] = (struct model_gid){gid, true, IBV_GID_TYPE_ROCE_V1, ifindex};
    table[(*count)++] = (struct model_gid){gid, true, IBV_GID_TYPE_ROCE_V2, ifindex};
    return true;
}

/* As on mlx5: the default GID and then each address, each as RoCE v1 and v2. */
static bool derive_roce_gids(struct model_topology *topology, struct model_port *port,
                             struct model_gid *table)
{
    const struct model_interface *base = base_interface(topology, port);
    unsigned count = 0;
    add_roce_pair(table, &count, gid_of_halves(LINK_LOCAL_PREFIX, port->guid),
                  base ? base->ifindex : 0);
    port->fixed_gids = count;
    MODEL_EACH (address, topology->addresses, last_host(topology)->addresses) {
        const struct model_interface *interface = &topology->interfaces[address->interface];
        if (model_port_has_interface(port, interface) &&
            !add_roce_pair(table, &count, model_ip_to_gid(address->ip), interface->ifindex))
            return false;
    }
    return true;
}

/* Leave room to move every entry to where there was a hole. */
static void size_roce_table(struct model_port *port, const struct model_gid *table)
{
    unsigned used = MODEL_MAX_PORT_GIDS;
    while (used > port->fixed_gids && !table[used - 1].valid)
        used--;
    port->gids.count = SHORTEST_ROCE_TABLE;
    while (port->gids.count < 2 * used && port->gids.count < MODEL_MAX_PORT_GIDS)
        port->gids.count *= 2;
    port->gid_stride = 2 * used <= port->gids.count ? used - port->fixed_gids : 1;
}

static struct model_gid only_gid(struct model_topology *topology, const struct model_port *port)
{
    struct model_gid entry = {.valid = true, .type = IBV_GID_TYPE_IB};
    if (port->link == MODEL_IB) {
        entry.gid = gid_of_halves(subnet_prefix(topology, port), port->guid);
        return entry;
    }
    const struct model_interface *base = base_interface(topology, port);
    const uint8_t spare_mac[] = {0x02, 0x76, 0x63, 0, port->index >> 8, port->index};
    memcpy(entry.gid.raw, base ? base->mac : spare_mac, sizeof spare_mac);
    entry.ifindex = base ? base->ifindex : 0;
    return entry;
}

bool topology_finish_port(struct model_topology *topology, const struct model_gid *given)
{
    struct model_port *port = &topology->ports[topology->port_count - 1];
    struct model_gid derived[MODEL_MAX_PORT_GIDS] = {0};
    const struct model_gid *table = given ? given : derived;

    derive_partitions(topology, port);
    if (port->link != MODEL_ROCE) {
        derived[0] = only_gid(topology, port);
        port->gids.count = port->fixed_gids = 1;
    } else if (given || derive_roce_gids(topology, port, derived)) {
        size_roce_table(port, table);
    } else {
        return false;
    }
    if (topology->gid_count + port->gids.count > MODEL_MAX_GIDS)
        return false;
    port->gids.first = topology->gid_count;
    for (unsigned i = 0; i < port->gids.count; i++) {
        struct model_gid *entry = &topology->gids[topology->gid_count++];
        entry->gid = table[i].gid; /* field by field, so that the padding stays comparable */
        entry->valid = table[i].valid;
        entry->type = table[i].type;
        entry->ifindex = table[i].ifindex;
    }
    return true;
}

/* Routers take the highest LIDs that the topology has not given to a port. */
static void assign_router_lids(struct model_topology *topology, bool taken[])
{
    unsigned lid = MODEL_LAST_LID;
    for (unsigned i = 0; i < topology->network_count; i++) {
        if (!*topology->networks[i].router)
            continue;
        while (taken[lid] && lid > MODEL_FIRST_LID)
            lid--;
        taken[lid] = true;
        topology->networks[i].router_lid = lid;
    }
}

/* Derived LIDs differ even between networks, so that one sent to the wrong one finds no port. */
const struct model_port *topology_assign_lids(struct model_topology *topology)
{
    bool taken[MODEL_LAST_LID + 1] = {false};
    const struct model_span all = {0, topology->port_count};
    MODEL_EACH (port, topology->ports, all)
        if (port->lid)
            memset(&taken[port->lid], true, 1u << port->lmc);
    assign_router_lids(topology, taken);
    MODEL_EACH (port, topology->ports, all) {
        if (port->link != MODEL_IB || port->lid)
            continue;
        unsigned count = 1u << port->lmc;
        unsigned lid = (MODEL_FIRST_LID + port->index + count - 1) / count * count;
        while (lid <= MODEL_LAST_LID && memchr(&taken[lid], true, count))
            lid += count;
        if (lid > MODEL_LAST_LID)
            return port;
        memset(&taken[lid], true, count);
        port->lid = lid;
    }
    return NULL;
}
