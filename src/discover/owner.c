/*
 * Which interfaces and addresses belong to which port.
 *
 *   InfiniBand   an IPoIB interface's hardware address holds the port's GID
 *   RoCE         each address is in the port's GID table, with its interface
 *   iWARP        the port's GID holds its interface's MAC address
 *
 * Where that leaves doubt, rdma_cm is asked to bind the address and has the last word.
 */
#include "discover/snapshot.h"

#include <endian.h>
#include <net/ethernet.h>

static const vb_interface *find_interface(const vb_port *port, const struct vbi_netdev *netdev)
{
    VBI_WALK (interface, port->interfaces)
        if (interface->index == netdev->index)
            return interface;
    return NULL;
}

static void add_interface(struct vbi_snapshot *snapshot, vb_port *port,
                          const struct vbi_netdev *netdev)
{
    vb_interface interface = {.name = netdev->name, .index = netdev->index, .is_up = netdev->up};
    if (!find_interface(port, netdev))
        vbi_chain(&port->interfaces,
                  vbi_arena_copy(&snapshot->arena, &interface, sizeof interface));
}

static bool entry_is_address(const struct ibv_gid_entry *entry,
                             const struct vbi_netdev_address *address)
{
    return entry->ndev_ifindex == address->netdev->index &&
           memcmp(entry->gid.raw, address->ip, sizeof address->ip) == 0;
}

/*
 * A RoCE table is filled from every network namespace, so an entry's interface index may name an
 * unrelated interface here. A default GID has no address to check; it is believed unless the
 * interface has addresses and none of them is in the table.
 */
static const struct vbi_netdev *netdev_of_entry(const struct vbi_snapshot *snapshot,
                                                const struct ibv_gid_entry *entry,
                                                const struct ibv_gid_entry *table, size_t count)
{
    bool is_default = vbi_ip_is_link_local(entry->gid.raw), has_address = false;
    VBI_WALK (address, snapshot->addresses) {
        if (address->netdev->index != entry->ndev_ifindex)
            continue;
        has_address = true;
        for (const struct ibv_gid_entry *other = table; other < table + count; other++)
            if ((other == entry || (is_default && other->port_num == entry->port_num)) &&
                entry_is_address(other, address))
                return address->netdev;
    }
    VBI_WALK (netdev, snapshot->netdevs)
        if (is_default && !has_address && netdev->index == entry->ndev_ifindex)
            return netdev;
    return NULL;
}

/* The GID of @port that the hardware address of @netdev holds. The subnet prefix may be stale. */
static const vb_gid *gid_of_netdev(const vb_port *port, const struct vbi_netdev *netdev)
{
    static const uint8_t no_mac[ETH_ALEN];
    VBI_WALK (gid, port->gids) {
        if (port->link == VB_LINK_IB && netdev->hardware_len == VBI_IPOIB_ADDRESS_LEN &&
            vbi_gid_guid(netdev->hardware + 4) == vbi_gid_guid(gid->raw))
            return gid;
        if (port->link == VB_LINK_IWARP && netdev->hardware_len == ETH_ALEN &&
            memcmp(netdev->hardware, gid->raw, ETH_ALEN) == 0 &&
            memcmp(no_mac, gid->raw, ETH_ALEN) != 0)
            return gid;
    }
    return NULL;
}

static uint32_t gid_type(const vb_port *port, const struct ibv_gid_entry *entry)
{
    if (port->link != VB_LINK_ROCE)
        return VB_GID_IB;
    return entry->gid_type == IBV_GID_TYPE_ROCE_V2 ? VB_GID_ROCE_V2 : VB_GID_ROCE_V1;
}

void vbi_adopt_gids(struct vbi_snapshot *snapshot, vb_port *port, const struct ibv_gid_entry *table,
                    size_t count)
{
    for (const struct ibv_gid_entry *entry = table; entry < table + count; entry++) {
        /* An unused InfiniBand entry still has the subnet prefix. */
        if (entry->port_num != port->number ||
            (port->link == VB_LINK_IB && !vbi_gid_guid(entry->gid.raw)))
            continue;
        vb_gid gid = {.index = entry->gid_index, .type = gid_type(port, entry)};
        memcpy(gid.raw, entry->gid.raw, sizeof gid.raw);
        const struct vbi_netdev *netdev =
            port->link == VB_LINK_ROCE ? netdev_of_entry(snapshot, entry, table, count) : NULL;
        if (netdev) {
            gid.interface = netdev->name;
            add_interface(snapshot, port, netdev);
        }
        vbi_chain(port->link == VB_LINK_ROCE && !netdev ? &port->foreign_gids : &port->gids,
                  vbi_arena_copy(&snapshot->arena, &gid, sizeof gid));
    }
    VBI_WALK (netdev, snapshot->netdevs)
        if (gid_of_netdev(port, netdev))
            add_interface(snapshot, port, netdev);
}

/* The GID by which the card itself shows that @address is this port's, or NULL. */
static const vb_gid *gid_of_address(const vb_port *port, const struct vbi_netdev_address *address)
{
    if (port->link != VB_LINK_ROCE)
        return gid_of_netdev(port, address->netdev);
    const vb_gid *best = NULL;
    VBI_WALK (gid, port->gids)
        if (gid->interface == address->netdev->name &&
            memcmp(gid->raw, address->ip, sizeof gid->raw) == 0 &&
            (!best || gid->type > best->type))
            best = gid;
    return best;
}

struct binding {
    bool answered;
    bool is_bound;
    const vb_device *device; /* NULL if no card is behind the address */
    const vb_port *port;     /* NULL too if the snapshot has not read that card */
    uint16_t pkey;
};

static int try_binding(const struct vbi_snapshot *snapshot,
                       const struct vbi_netdev_address *address, struct binding *binding)
{
    struct rdma_cm_id *id;
    union vbi_sockaddr sockaddr = address->sockaddr;
    if (rdma_create_id(snapshot->cm, &id, NULL, RDMA_PS_TCP) != 0)
        return vbi_is_shortage(errno) ? vbi_fail_errno(errno, "cannot create an rdma_cm id") : 0;
    int err = rdma_bind_addr(id, &sockaddr.any) == 0 ? 0 : errno;
    binding->answered = !err || err == ENODEV;
    if (!err) {
        binding->is_bound = true;
        VBI_WALK (device, id->verbs ? snapshot->host.devices : NULL)
            if (!strcmp(device->name, id->verbs->device->name))
                binding->device = device;
        binding->port = vbi_find_port(&snapshot->host, id->verbs, id->port_num);
        binding->pkey = be16toh(id->route.addr.addr.ibaddr.pkey);
    }
    rdma_destroy_id(id);
    return vbi_is_shortage(err) ? vbi_fail_errno(err, "cannot bind an rdma_cm id") : 0;
}

int vbi_find_other_owner(const struct vbi_snapshot *snapshot,
                         const struct vbi_netdev_address *address, const vb_device **card)
{
    if (!strcmp(address->netdev->name, "lo"))
        return 0;
    VBI_WALK_PORTS (port, &snapshot->host)
        if (gid_of_address(port, address))
            return 0;
    struct binding bound = {0};
    VBI_TRY(snapshot->cm ? try_binding(snapshot, address, &bound) : 0);
    *card = bound.device;
    return !bound.answered || bound.is_bound;
}

/* The GID table decides ownership on RoCE, and a single IPoIB match does on InfiniBand. */
static bool is_in_doubt(const vb_host *host, const struct vbi_netdev_address *address)
{
    unsigned owners = 0;
    bool all_roce = true;
    VBI_WALK_PORTS (port, host) {
        bool owns = gid_of_address(port, address);
        if (owns && port->link == VB_LINK_IWARP)
            return true; /* a bridge borrows the MAC address of one of its ports */
        owners += owns;
        all_roce &= port->link == VB_LINK_ROCE;
    }
    return owners > 1 || (!owners && !all_roce);
}

/* False if the port is not in the partition, so that the address is of no use. */
static bool set_partition(vb_address *address, uint16_t wanted)
{
    address->pkey = address->port->pkey;
    if (address->port->link != VB_LINK_IB || !(wanted & VBI_PKEY_BASE))
        return true;
    const vb_pkey *best = NULL;
    VBI_WALK (pkey, address->port->pkeys)
        if (!((pkey->value ^ wanted) & VBI_PKEY_BASE) && (!best || pkey->value > best->value))
            best = pkey;
    if (best) {
        address->pkey = best->value;
        address->pkey_index = best->index;
    }
    return best || !address->port->is_active;
}

static int assign_address(struct vbi_snapshot *snapshot, const struct vbi_netdev_address *source)
{
    struct binding bound = {0};
    if (snapshot->cm && is_in_doubt(&snapshot->host, source))
        VBI_TRY(try_binding(snapshot, source, &bound));

    const vb_address plain = {.sockaddr = &source->sockaddr.any,
                              .interface = source->netdev->name,
                              .prefix_len = source->prefix_len};
    bool owned = false;
    VBI_WALK_PORTS (port, &snapshot->host) {
        vb_address address = plain;
        address.port = port;
        address.gid = gid_of_address(port, source);
        address.is_standby = bound.port && bound.port != port;
        if (port == bound.port && !address.gid && port->link != VB_LINK_ROCE)
            address.gid = port->gids;
        if (port->link == VB_LINK_IWARP && port->is_active && bound.answered && !bound.port)
            continue;
        if (!address.gid ||
            !set_partition(&address, source->netdev->pkey ? source->netdev->pkey : bound.pkey))
            continue;
        vb_port *owner = (vb_port *)port;
        add_interface(snapshot, owner, source->netdev);
        vbi_chain(&owner->addresses, vbi_arena_copy(&snapshot->arena, &address, sizeof address));
        owned = true;
    }
    if (!owned)
        vbi_chain(&snapshot->host.other_addresses,
                  vbi_arena_copy(&snapshot->arena, &plain, sizeof plain));
    return 0;
}

int vbi_assign_addresses(struct vbi_snapshot *snapshot)
{
    VBI_WALK (address, snapshot->addresses)
        VBI_TRY(assign_address(snapshot, address));
    return 0;
}
