/* The topology file's schema: docs/topologies.md. */
#include "run/topologies.h"

#include "run/derive.h"
#include "run/document.h"
#include "run/pci_path.h"

enum {
    FORMAT_VERSION = 1,
    MAX_NUMA_NODE = 1023
};

static const struct document_measure latency = {
    0,
    1000000000,
    "a whole number of nanoseconds up to a second, such as 1500 or 1.5us",
    {{"", 1}, {"ns", 1}, {"us", 1000}, {"\u00b5s", 1000}, {"ms", 1000000}, {"s", 1000000000}}};
static const struct document_measure speed = {
    1,
    MODEL_MAX_SPEED_MBPS,
    "a number of Gb/s (bits, not bytes) from 0.001 to 1200, such as 2.5 or 100",
    {{"", 1000},
     {"G", 1000},
     {"GbE", 1000},
     {"Gbps", 1000},
     {"Gb/s", 1000},
     {"Gb/sec", 1000},
     {"Gbit/s", 1000}}};
static const struct document_measure message_rate = {
    1,
    4000000000,
    "a whole number from 1 to 4e9, such as 2500000, 2.5M or 1e8",
    {{"", 1}, {"K", 1000}, {"M", 1000000}, {"G", 1000000000}}};
static const struct document_measure qp_count = {
    1,
    INT32_MAX,
    "a whole number from 1 to 2147483647, such as 64 or 128K",
    {{"", 1}, {"K", 1 << 10}, {"M", 1 << 20}}};

struct reader {
    struct document document;
    struct model_topology *topology;
    /* The records being read. */
    struct model_host *host;
    struct model_device *device;
    struct model_port *port;
    struct model_gid gids[MODEL_MAX_PORT_GIDS];
};

#define FAIL(reader, ...) document_fail(&(reader)->document, __VA_ARGS__)

static bool too_many(struct reader *reader, const yaml_node_t *node, const char *what, int limit)
{
    return FAIL(reader, node, "more than the limit of %d %s", limit, what);
}

/* As document_fields(), for a record whose first key is required. */
static bool read_record(struct reader *reader, yaml_node_t *node, const char *what,
                        const char *const keys[], yaml_node_t *values[])
{
    return document_fields(&reader->document, node, what, keys, values) &&
           (values[0] || FAIL(reader, node, "%s needs '%s'", what, keys[0]));
}

static bool read_list(struct reader *reader, yaml_node_t *list,
                      bool (*read)(void *reader, yaml_node_t *item))
{
    return document_each(&reader->document, list, read, reader);
}

static bool read_ip(struct reader *reader, const yaml_node_t *node, struct model_ip *ip)
{
    const char *text = "";
    return document_text(&reader->document, node, "an address", &text) &&
           (model_ip_parse(text, ip) ||
            FAIL(reader, node, "'%.64s' is not an IPv4 or IPv6 address", text));
}

static bool read_pkey(struct reader *reader, const yaml_node_t *node, uint16_t *pkey)
{
    uint64_t value = *pkey;
    if (!document_number(&reader->document, node, "a P_Key", UINT16_MAX, &value))
        return false;
    *pkey = value;
    return value & ~MODEL_FULL_MEMBER || FAIL(reader, node, "0 and 0x8000 are not valid P_Keys");
}

/* Find the network with the name in @node, or add it. Without a name it is the first. */
static bool read_network_name(struct reader *reader, const yaml_node_t *node, uint16_t *index)
{
    struct model_topology *topology = reader->topology;
    char name[MODEL_NAME_SIZE] = "";
    if (!document_name(&reader->document, node, "a network's name", name, sizeof name))
        return false;
    for (*index = 0; *index < topology->network_count; ++*index)
        if (strcmp(topology->networks[*index].name, name) == 0)
            return true;
    struct model_network *network = topology_add_network(topology);
    if (!network)
        return too_many(reader, node, "networks", MODEL_MAX_NETWORKS - 1);
    memcpy(network->name, name, sizeof name);
    return true;
}

static bool read_prefix(struct reader *reader, const yaml_node_t *node, uint64_t *prefix)
{
    if (!node || !document_prefix(&reader->document, node, "prefix", prefix))
        return !node;
    return (*prefix && *prefix >> 56 != 0xff) ||
           FAIL(reader, node, "a prefix cannot be zero, or start with ff as multicast GIDs do");
}

/* A router forwards by the prefix of the destination GID. */
static bool check_routable(struct reader *reader, const yaml_node_t *node,
                           const struct model_network *network)
{
    if (!*network->router || !network->prefix)
        return true;
    if (network->prefix >> 54 == 0xfe80 >> 6)
        return FAIL(reader, node, "a router does not forward a link-local prefix; use fec0::/64");
    for (const struct model_network *other = reader->topology->networks; other < network; other++)
        if (other->prefix == network->prefix && strcmp(other->router, network->router) == 0)
            return FAIL(reader, node, "%s has this prefix too, and the same router", other->name);
    return true;
}

static bool read_network(void *context, yaml_node_t *node)
{
    enum {
        NAME,
        SERVICE_LEVEL,
        LATENCY,
        ROUTED,
        PREFIX,
        ROUTER,
        KEYS
    };
    static const char *const keys[] = {"name",   "service_level", "latency_ns", "routed",
                                       "prefix", "router",        NULL};
    struct reader *reader = context;
    yaml_node_t *values[KEYS];
    unsigned known = reader->topology->network_count;
    uint16_t index;
    uint64_t level = 0;
    if (!read_record(reader, node, "a network", keys, values) ||
        !read_network_name(reader, values[NAME], &index) ||
        !document_number(&reader->document, values[SERVICE_LEVEL], "service_level", 15, &level))
        return false;
    struct model_network *network = &reader->topology->networks[index];
    network->service_level = level;
    if (index != known)
        return FAIL(reader, node, "there are two networks named %s", network->name);
    return document_measure(&reader->document, values[LATENCY], "latency_ns", &latency,
                            &network->latency_ns) &&
           document_flag(&reader->document, values[ROUTED], "routed", &network->routed) &&
           read_prefix(reader, values[PREFIX], &network->prefix) &&
           document_name(&reader->document, values[ROUTER], "a router's name", network->router,
                         sizeof network->router) &&
           check_routable(reader, values[PREFIX], network);
}

static bool parse_subnet(const char *text, struct model_ip *ip, unsigned *prefix_bits)
{
    char address[INET6_ADDRSTRLEN], extra;
    char digits[4];
    if (sscanf(text, "%45[^/]/%3[0-9]%c", address, digits, &extra) != 2 ||
        !model_ip_parse(address, ip))
        return false;
    *prefix_bits = strtoul(digits, NULL, 10);
    return *prefix_bits <= (model_ip_is_v4(*ip) ? 32 : 128);
}

/*
 * Interfaces of one host may share an address. Returns one that has @ip and may not, or NULL.
 * Whether two hosts may share a link-local one is known only once their ports have been read.
 */
static const struct model_interface *conflicting_interface(const struct reader *reader,
                                                           struct model_ip ip)
{
    const struct model_topology *topology = reader->topology;
    for (unsigned i = 0; i < topology->address_count; i++) {
        const struct model_interface *owner =
            &topology->interfaces[topology->addresses[i].interface];
        bool is_foreign = owner->host != reader->host->index && !model_ip_is_link_local(ip);
        if (model_ip_equal(topology->addresses[i].ip, ip) &&
            (is_foreign || owner->index == topology->interface_count - 1))
            return owner;
    }
    return NULL;
}

static bool read_address(void *context, yaml_node_t *node)
{
    struct reader *reader = context;
    struct model_topology *topology = reader->topology;
    const char *text = "";
    struct model_ip ip;
    unsigned prefix_bits;
    if (!document_text(&reader->document, node, "an address", &text))
        return false;
    if (!parse_subnet(text, &ip, &prefix_bits))
        return FAIL(
            reader, node,
            "'%.64s' is not an address with a prefix length, like 10.0.0.1/24 or fd00::1/64", text);
    if (model_ip_is_any(ip) || model_ip_is_multicast(ip) ||
        model_ip_equal(ip, model_ip_loopback(model_ip_is_v4(ip))))
        return FAIL(reader, node, "%s cannot be an interface's address", MODEL_IP_TEXT(ip));
    const struct model_interface *conflict = conflicting_interface(reader, ip);
    if (conflict)
        return FAIL(reader, node, "%s already belongs to %s of %s", MODEL_IP_TEXT(ip),
                    conflict->name, topology->hosts[conflict->host].name);
    struct model_address *address = topology_add_address(topology);
    if (!address)
        return too_many(reader, node, "addresses", MODEL_MAX_ADDRESSES);
    address->ip = ip;
    address->prefix_bits = prefix_bits;
    return true;
}

static bool read_interface(void *context, yaml_node_t *node)
{
    enum {
        NAME,
        ADDRESSES,
        PKEY,
        KEYS
    };
    static const char *const keys[] = {"name", "addresses", "pkey", NULL};
    struct reader *reader = context;
    yaml_node_t *values[KEYS];
    struct model_interface *interface = topology_add_interface(reader->topology);
    if (!interface)
        return too_many(reader, node, "interfaces", MODEL_MAX_INTERFACES);
    if (!read_record(reader, node, "an interface", keys, values) ||
        !document_name(&reader->document, values[NAME], "an interface's name", interface->name,
                       sizeof interface->name) ||
        !read_pkey(reader, values[PKEY], &interface->pkey))
        return false;
    interface->pkey |= MODEL_FULL_MEMBER; /* as IPoIB does */
    if (strcmp(interface->name, "lo") == 0 ||
        model_find_interface(reader->topology, reader->host, interface->name) != interface)
        return FAIL(reader, node, "%s already has an interface named %s", reader->host->name,
                    interface->name);
    return read_list(reader, values[ADDRESSES], read_address);
}

/* The host's interface that @node names, or NULL. */
static struct model_interface *named_interface(struct reader *reader, const yaml_node_t *node)
{
    const char *name = "";
    if (!document_text(&reader->document, node, "an interface's name", &name))
        return NULL;
    const struct model_interface *found =
        model_find_interface(reader->topology, reader->host, name);
    if (found)
        return &reader->topology->interfaces[found->index];
    FAIL(reader, node, "%s has no interface '%.64s'; list it under the host's 'interfaces'",
         reader->host->name, name);
    return NULL;
}

static bool read_port_interface(void *context, yaml_node_t *node)
{
    struct reader *reader = context;
    const struct model_port *port = reader->port;
    struct model_interface *interface = named_interface(reader, node);
    if (!interface)
        return false;
    if (interface->pkey != MODEL_DEFAULT_PKEY && port->link != MODEL_IB)
        return FAIL(reader, node, "%s has a pkey, so its port must be InfiniBand", interface->name);
    if (model_port_has_interface(port, interface))
        return FAIL(reader, node, "%s is listed twice", interface->name);
    if (interface->port == MODEL_NONE) {
        interface->port = port->index;
        return true;
    }
    if (interface->standby_port != MODEL_NONE || port->link != MODEL_ROCE ||
        reader->topology->ports[interface->port].link != MODEL_ROCE)
        return FAIL(reader, node,
                    "%s is on another port already; only two RoCE ports can share one",
                    interface->name);
    interface->standby_port = port->index;
    return true;
}

static bool read_port_pkey(void *context, yaml_node_t *node)
{
    struct reader *reader = context;
    struct model_port *port = reader->port;
    if (port->link == MODEL_IWARP)
        return FAIL(reader, node, "an iWARP port has no P_Keys");
    if (port->pkey_count == MODEL_MAX_PORT_PKEYS)
        return too_many(reader, node, "P_Keys on a port", MODEL_MAX_PORT_PKEYS);
    return read_pkey(reader, node, &port->pkeys[port->pkey_count++]);
}

/* Of several interfaces with the address, one that is on the port. */
static uint32_t ifindex_with_address(const struct reader *reader, struct model_ip ip)
{
    uint32_t ifindex = 0;
    MODEL_EACH (address, reader->topology->addresses, reader->host->addresses) {
        const struct model_interface *interface = &reader->topology->interfaces[address->interface];
        if (!model_ip_equal(address->ip, ip))
            continue;
        ifindex = interface->ifindex;
        if (model_port_has_interface(reader->port, interface))
            break;
    }
    return ifindex;
}

static bool read_gid(void *context, yaml_node_t *node)
{
    enum {
        INDEX,
        ADDRESS,
        TYPE,
        INTERFACE,
        KEYS
    };
    static const char *const keys[] = {"index", "address", "type", "interface", NULL};
    static const char *const types[] = {"v1", "v2", NULL};
    struct reader *reader = context;
    yaml_node_t *values[KEYS];
    uint64_t index = 0;
    struct model_ip ip = {0};
    int type = 1;
    if (!read_record(reader, node, "a GID", keys, values) ||
        !document_number(&reader->document, values[INDEX], "index", MODEL_MAX_PORT_GIDS - 1,
                         &index) ||
        !document_choice(&reader->document, values[TYPE], "type", types, &type))
        return false;
    if (!values[ADDRESS])
        return FAIL(reader, node, "a GID needs 'address'; for a hole, leave its index out");
    if (reader->gids[index].valid)
        return FAIL(reader, node, "there are two GIDs at index %u", (unsigned)index);
    if (!read_ip(reader, values[ADDRESS], &ip))
        return false;
    const struct model_interface *interface = NULL;
    if (values[INTERFACE] && !(interface = named_interface(reader, values[INTERFACE])))
        return false;
    reader->gids[index] = (struct model_gid){
        .gid = model_ip_to_gid(ip),
        .valid = true,
        .type = IBV_GID_TYPE_ROCE_V1 + type,
        .ifindex = interface ? interface->ifindex : ifindex_with_address(reader, ip),
    };
    return true;
}

static bool read_gid_table(struct reader *reader, yaml_node_t *port_node, yaml_node_t *list)
{
    if (list && reader->port->link != MODEL_ROCE)
        return FAIL(reader, list, "only a RoCE port takes 'gids'; set 'guid' on InfiniBand");
    memset(reader->gids, 0, sizeof reader->gids);
    if (!read_list(reader, list, read_gid))
        return false;
    return topology_finish_port(reader->topology, list ? reader->gids : NULL) ||
           FAIL(reader, port_node, "more than the limit of %d GIDs on a port, or %d in all",
                MODEL_MAX_PORT_GIDS, MODEL_MAX_GIDS);
}

static bool read_port_guid(struct reader *reader, const yaml_node_t *port_node, yaml_node_t *node)
{
    const struct model_topology *topology = reader->topology;
    if (!document_guid(&reader->document, node, "guid", &reader->port->guid))
        return false;
    for (const struct model_port *other = topology->ports; other < reader->port; other++)
        if (other->guid == reader->port->guid)
            return FAIL(reader, node ? node : port_node, "%s/%s:%u has this GUID already",
                        topology->hosts[other->host].name, topology->devices[other->device].name,
                        other->number);
    return true;
}

static bool check_lids_are_free(struct reader *reader, const yaml_node_t *node)
{
    const struct model_topology *topology = reader->topology;
    const struct model_port *port = reader->port;
    for (const struct model_port *other = topology->ports; other < port; other++)
        if (other->network == port->network &&
            (model_port_has_lid(other, port->lid) || model_port_has_lid(port, other->lid)))
            return FAIL(reader, node, "%s/%s:%u has LID %u already, on the same network",
                        topology->hosts[other->host].name, topology->devices[other->device].name,
                        other->number, other->lid > port->lid ? other->lid : port->lid);
    return true;
}

static bool read_lids(struct reader *reader, const yaml_node_t *lid_node,
                      const yaml_node_t *lmc_node)
{
    struct model_port *port = reader->port;
    uint64_t lid = 0, lmc = 0;
    if (!document_number(&reader->document, lid_node, "lid", UINT16_MAX, &lid) ||
        !document_number(&reader->document, lmc_node, "lmc", MODEL_MAX_LMC, &lmc))
        return false;
    if (port->link != MODEL_IB)
        return !(lid || lmc) || FAIL(reader, lid ? lid_node : lmc_node,
                                     "only an InfiniBand port takes 'lid' and 'lmc'");
    port->lid = lid;
    port->lmc = lmc;
    if (!lid_node)
        return true;
    if (!lid || lid > MODEL_LAST_LID)
        return FAIL(reader, lid_node, "lid must be a unicast LID, from 1 to %d (%#x), not %u%s",
                    MODEL_LAST_LID, MODEL_LAST_LID, port->lid,
                    lid ? "" : "; a port that has none yet is in 'state: init'");
    if (lid % (1u << lmc))
        return FAIL(reader, lid_node, "with lmc %u, lid must be a multiple of %u, not %u",
                    port->lmc, 1u << lmc, port->lid);
    return check_lids_are_free(reader, lid_node);
}

static bool read_traffic_class(struct reader *reader, const yaml_node_t *node)
{
    uint64_t value = 0;
    if (!document_number(&reader->document, node, "default_traffic_class", UINT8_MAX, &value))
        return false;
    reader->port->default_traffic_class = value;
    return !value || reader->port->link == MODEL_ROCE ||
           FAIL(reader, node, "only a RoCE port takes 'default_traffic_class'");
}

static bool read_port(void *context, yaml_node_t *node)
{
    enum {
        LINK,
        NETWORK,
        INTERFACES,
        STATE,
        MTU,
        GUID,
        PKEYS,
        GIDS,
        LID,
        LMC,
        SPEED,
        MESSAGE_RATE,
        TRAFFIC_CLASS,
        KEYS
    };
    static const char *const keys[] = {"link",
                                       "network",
                                       "interfaces",
                                       "state",
                                       "mtu",
                                       "guid",
                                       "pkeys",
                                       "gids",
                                       "lid",
                                       "lmc",
                                       "speed_gbps",
                                       "messages_per_s",
                                       "default_traffic_class",
                                       NULL};
    static const char *const states[] = {"up", "down", "init", NULL};
    static const char *const mtus[] = {"256", "512", "1024", "2048", "4096", NULL};
    struct reader *reader = context;
    const struct document *document = &reader->document;
    yaml_node_t *values[KEYS];
    int link = 0, state = 0;
    if (!read_record(reader, node, "a port", keys, values) ||
        !document_choice(document, values[LINK], "link", topology_link_names, &link))
        return false;
    if (reader->device->ports.count && reader->device->is_iwarp != (link == MODEL_IWARP))
        return FAIL(reader, node, "a device cannot mix iWARP ports with other kinds");
    struct model_port *port = reader->port = topology_add_port(reader->topology, link);
    if (!port)
        return FAIL(reader, node, "more than the limit of %d ports on a device, or %d in all",
                    MODEL_MAX_DEVICE_PORTS, MODEL_MAX_PORTS);
    int mtu = (int)port->mtu - IBV_MTU_256;
    if (!document_choice(document, values[STATE], "state", states, &state) ||
        !document_choice(document, values[MTU], "mtu", mtus, &mtu))
        return false;
    port->starts_down = state != 0;
    port->lacks_manager = strcmp(states[state], "init") == 0;
    if (port->lacks_manager && link != MODEL_IB)
        return FAIL(reader, values[STATE], "only an InfiniBand port can be in state init");
    port->mtu = IBV_MTU_256 + mtu;
    return read_network_name(reader, values[NETWORK], &port->network) &&
           read_port_guid(reader, node, values[GUID]) &&
           read_lids(reader, values[LID], values[LMC]) &&
           document_measure(document, values[SPEED], "speed_gbps", &speed, &port->speed_mbps) &&
           document_measure(document, values[MESSAGE_RATE], "messages_per_s", &message_rate,
                            &port->messages_per_s) &&
           read_traffic_class(reader, values[TRAFFIC_CLASS]) &&
           read_list(reader, values[INTERFACES], read_port_interface) &&
           read_list(reader, values[PKEYS], read_port_pkey) &&
           read_gid_table(reader, node, values[GIDS]);
}

static bool read_without(void *context, yaml_node_t *node)
{
    static const char *const features[] = {"xrc",      "srq",          "atomics", "multicast",
                                           "in-order", "pinned-rings", "ud",      "windows",
                                           "dma-buf",  "peer-memory",  NULL};
    struct reader *reader = context;
    int bit = 0;
    if (!document_choice(&reader->document, node, "an item of 'without'", features, &bit))
        return false;
    reader->device->without |= 1u << bit;
    if (reader->device->without & MODEL_SRQ)
        reader->device->without |= MODEL_XRC; /* XRC delivers only to shared queues */
    if (reader->device->without & MODEL_UD)
        reader->device->without |= MODEL_MULTICAST; /* only UD queue pairs join groups */
    return true;
}

static bool read_numa_node(struct reader *reader, const yaml_node_t *node, struct model_pci *pci)
{
    const char *text = "-1"; /* what sysfs gives for none */
    uint64_t number = 0;
    if (!document_text(&reader->document, node, "numa_node", &text))
        return false;
    if (strcmp(text, "-1") == 0)
        return true;
    if (!document_number(&reader->document, node, "numa_node", MAX_NUMA_NODE, &number))
        return false;
    pci->numa_node = (int16_t)number;
    return true;
}

static bool read_place(struct reader *reader, const yaml_node_t *record, const yaml_node_t *path,
                       const yaml_node_t *numa_node, struct model_pci *pci)
{
    return read_numa_node(reader, numa_node, pci) && pci_path_read(&reader->document, path, pci) &&
           pci_path_check(&reader->document, path ? path : record, reader->topology, reader->host,
                          pci);
}

static bool read_accelerator(void *context, yaml_node_t *node)
{
    enum {
        PCI,
        NUMA_NODE,
        KEYS
    };
    static const char *const keys[] = {"pci", "numa_node", NULL};
    struct reader *reader = context;
    yaml_node_t *values[KEYS];
    struct model_pci *accelerator = topology_add_accelerator(reader->topology);
    if (!accelerator)
        return too_many(reader, node, "accelerators", MODEL_MAX_ACCELERATORS);
    return read_record(reader, node, "an accelerator", keys, values) &&
           read_place(reader, node, values[PCI], values[NUMA_NODE], accelerator);
}

static bool read_limits(struct reader *reader, const yaml_node_t *max_qp,
                        const yaml_node_t *max_mr_size)
{
    struct model_device *device = reader->device;
    return document_measure(&reader->document, max_qp, "max_qp", &qp_count, &device->max_qp) &&
           document_bytes(&reader->document, max_mr_size, "max_mr_size", &device->max_mr_size) &&
           (device->max_mr_size ||
            FAIL(reader, max_mr_size, "max_mr_size cannot be 0; for no limit, leave it out"));
}

static bool read_device(void *context, yaml_node_t *node)
{
    enum {
        NAME,
        PORTS,
        NODE_GUID,
        WITHOUT,
        LOOPBACK_FLAG,
        NUMA_NODE,
        MAX_QP,
        MAX_MR_SIZE,
        PCI,
        SCATTER_TO_CQE,
        KEYS
    };
    static const char *const keys[] = {
        "name",        "ports", "node_guid",      "without", "loopback_flag", "numa_node", "max_qp",
        "max_mr_size", "pci",   "scatter_to_cqe", NULL};
    static const char *const meanings[] = {"qp", "host", "ignored", "refused", NULL};
    struct reader *reader = context;
    const struct document *document = &reader->document;
    yaml_node_t *values[KEYS];
    int meaning = MODEL_LOOPBACK_QP;
    struct model_device *device = reader->device = topology_add_device(reader->topology);
    if (!device)
        return too_many(reader, node, "devices", MODEL_MAX_DEVICES);
    if (!read_record(reader, node, "a device", keys, values) ||
        !document_name(document, values[NAME], "a device's name", device->name,
                       sizeof device->name) ||
        !document_guid(document, values[NODE_GUID], "node_guid", &device->node_guid) ||
        !document_choice(document, values[LOOPBACK_FLAG], "loopback_flag", meanings, &meaning))
        return false;
    device->loopback_flag = meaning;
    if (model_find_device(reader->topology, reader->host, device->name) != device)
        return FAIL(reader, node, "%s already has a device named %s", reader->host->name,
                    device->name);
    return read_place(reader, node, values[PCI], values[NUMA_NODE], &device->pci) &&
           document_flag(document, values[SCATTER_TO_CQE], "scatter_to_cqe",
                         &device->scatters_to_cqe) &&
           read_limits(reader, values[MAX_QP], values[MAX_MR_SIZE]) &&
           read_list(reader, values[WITHOUT], read_without) &&
           read_list(reader, values[PORTS], read_port) &&
           (device->ports.count ||
            FAIL(reader, node, "%s needs 'ports', such as [{link: ib}]", device->name));
}

static bool read_resolves_to(void *context, yaml_node_t *node)
{
    struct reader *reader = context;
    struct model_host *host = reader->host;
    if (host->resolves_count == MODEL_MAX_RESOLVES)
        return too_many(reader, node, "addresses in 'resolves_to'", MODEL_MAX_RESOLVES);
    return read_ip(reader, node, &host->resolves_to[host->resolves_count++]);
}

/* The interfaces without RDMA make up one network of their own. */
static unsigned network_of(const struct model_topology *topology,
                           const struct model_address *address)
{
    unsigned port = topology->interfaces[address->interface].port;
    return port == MODEL_NONE ? MODEL_NONE : topology->ports[port].network;
}

static bool check_link_local_addresses(struct reader *reader, const yaml_node_t *node)
{
    const struct model_topology *topology = reader->topology;
    const struct model_span earlier = {0, reader->host->addresses.first};
    MODEL_EACH (own, topology->addresses, reader->host->addresses)
        MODEL_EACH (other, topology->addresses, earlier) {
            const struct model_interface *conflict = &topology->interfaces[other->interface];
            if (model_ip_equal(own->ip, other->ip) &&
                network_of(topology, own) == network_of(topology, other))
                return FAIL(reader, node, "%s already belongs to %s of %s, on the same network",
                            MODEL_IP_TEXT(own->ip), conflict->name,
                            topology->hosts[conflict->host].name);
        }
    return true;
}

static bool read_host(void *context, yaml_node_t *node)
{
    enum {
        NAME,
        INTERFACES,
        DEVICES,
        RESOLVES_TO,
        MEMLOCK,
        ACCELERATORS,
        KEYS
    };
    static const char *const keys[] = {"name",    "interfaces",   "devices", "resolves_to",
                                       "memlock", "accelerators", NULL};
    struct reader *reader = context;
    yaml_node_t *values[KEYS];
    struct model_host *host = reader->host = topology_add_host(reader->topology);
    if (!host)
        return too_many(reader, node, "hosts", MODEL_MAX_HOSTS);
    if (!read_record(reader, node, "a host", keys, values) ||
        !document_name(&reader->document, values[NAME], "a host's name", host->name,
                       sizeof host->name) ||
        !document_bytes(&reader->document, values[MEMLOCK], "memlock", &host->memlock_bytes))
        return false;
    if (model_find_host(reader->topology, host->name) != host)
        return FAIL(reader, node, "there are two hosts named %s", host->name);
    host->has_resolves_to = values[RESOLVES_TO];
    return read_list(reader, values[RESOLVES_TO], read_resolves_to) &&
           read_list(reader, values[INTERFACES], read_interface) &&
           read_list(reader, values[DEVICES], read_device) &&
           read_list(reader, values[ACCELERATORS], read_accelerator) &&
           check_link_local_addresses(reader, values[INTERFACES]);
}

static bool check_version(struct reader *reader, const yaml_node_t *node)
{
    uint64_t version = FORMAT_VERSION;
    return document_number(&reader->document, node, "version", UINT32_MAX, &version) &&
           (version == FORMAT_VERSION ||
            FAIL(reader, node, "this Verbena reads version %d of the format, not %u; upgrade it",
                 FORMAT_VERSION, (unsigned)version));
}

static bool assign_lids(struct reader *reader, const yaml_node_t *node)
{
    const struct model_topology *topology = reader->topology;
    const struct model_port *port = topology_assign_lids(reader->topology);
    return !port || FAIL(reader, node, "no LIDs are left for %s/%s:%u; lower 'lmc', or give 'lid'",
                         topology->hosts[port->host].name, topology->devices[port->device].name,
                         port->number);
}

static bool read_top(struct reader *reader, yaml_node_t *node)
{
    enum {
        HOSTS,
        NETWORKS,
        VERSION,
        KEYS
    };
    static const char *const keys[] = {"hosts", "networks", "version", NULL};
    yaml_node_t *values[KEYS];
    if (!node)
        return FAIL(reader, NULL, "the file is empty; a topology needs 'hosts'");
    /* The version comes first, since a later format may have keys that this one lacks. */
    if (!check_version(reader, document_peek(&reader->document, node, "version")) ||
        !read_record(reader, node, "a topology", keys, values) ||
        !check_version(reader, values[VERSION]))
        return false;
    topology_add_network(reader->topology);
    return read_list(reader, values[NETWORKS], read_network) &&
           read_list(reader, values[HOSTS], read_host) &&
           (reader->topology->host_count || FAIL(reader, values[HOSTS], "'hosts' is empty")) &&
           assign_lids(reader, values[HOSTS]);
}

bool topology_of_file(struct model_topology *topology, const char *path)
{
    struct reader reader = {.topology = topology};
    bool ok = document_load(&reader.document, path) && read_top(&reader, reader.document.root);
    document_free(&reader.document);
    return ok;
}
