/* The host's network interfaces and their addresses, whether or not they have RDMA. */
#include "base/fork.h"
#include "discover/snapshot.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <limits.h>
#include <netpacket/packet.h>
#include <stdarg.h>

bool vbi_read_line(char *line, size_t size, const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list args;
    va_start(args, path_format);
    vsnprintf(path, sizeof path, path_format, args);
    va_end(args);

    int fd = VBI_FD_OPEN(open(path, O_RDONLY | O_CLOEXEC));
    if (fd < 0)
        return false;
    ssize_t len = read(fd, line, size - 1);
    vbi_fd_close(fd);
    if (len <= 0)
        return false;
    line[len] = '\0';
    line[strcspn(line, "\n")] = '\0';
    return true;
}

/* Find the interface of @entry, or add it. An IPv4 alias is labelled "eth0:1". */
static struct vbi_netdev *netdev_of(struct vbi_snapshot *snapshot, const struct ifaddrs *entry)
{
    struct vbi_netdev wanted = {.up = entry->ifa_flags & IFF_UP};
    snprintf(wanted.name, sizeof wanted.name, "%.*s", (int)strcspn(entry->ifa_name, ":"),
             entry->ifa_name);
    VBI_WALK (netdev, snapshot->netdevs)
        if (strcmp(netdev->name, wanted.name) == 0)
            return netdev;
    struct vbi_netdev *netdev = vbi_arena_copy(&snapshot->arena, &wanted, sizeof wanted);
    vbi_chain(&snapshot->netdevs, netdev);
    return netdev;
}

/* The C library makes room for more than the eight bytes that sll_addr declares. */
static const uint8_t *hardware_bytes(const struct sockaddr *address)
{
    return (const uint8_t *)address + offsetof(struct sockaddr_ll, sll_addr);
}

static uint16_t ipoib_pkey(const struct ifaddrs *entry)
{
    char line[16];
    if (vbi_read_line(line, sizeof line, "/sys/class/net/%s/pkey", entry->ifa_name))
        return strtoul(line, NULL, 16);
    /* A bond has no such file, but the broadcast group's GID holds the P_Key too. */
    const uint8_t *broadcast = entry->ifa_broadaddr ? hardware_bytes(entry->ifa_broadaddr) : NULL;
    return broadcast ? broadcast[8] << 8 | broadcast[9] : 0;
}

static void read_link(struct vbi_netdev *netdev, const struct ifaddrs *entry)
{
    const struct sockaddr_ll *link = (const void *)entry->ifa_addr;
    netdev->index = link->sll_ifindex;
    netdev->hardware_len = VBI_MIN(link->sll_halen, sizeof netdev->hardware);
    memcpy(netdev->hardware, hardware_bytes(entry->ifa_addr), netdev->hardware_len);
    if (link->sll_halen == VBI_IPOIB_ADDRESS_LEN)
        netdev->pkey = ipoib_pkey(entry);
}

static uint32_t prefix_len(const struct ifaddrs *entry)
{
    bool v4 = entry->ifa_addr->sa_family == AF_INET;
    if (!entry->ifa_netmask)
        return v4 ? 32 : 128;
    uint8_t mask[16];
    uint32_t bits = 0;
    vbi_ip_from_sockaddr(entry->ifa_netmask, mask);
    for (size_t i = v4 ? 12 : 0; i < sizeof mask; i++)
        bits += __builtin_popcount(mask[i]);
    return bits;
}

static struct vbi_netdev_address *
read_address(struct vbi_snapshot *snapshot, struct vbi_netdev *netdev, const struct ifaddrs *entry)
{
    if (!netdev->index)
        netdev->index = if_nametoindex(netdev->name);
    struct vbi_netdev_address address = {.netdev = netdev, .prefix_len = prefix_len(entry)};
    vbi_ip_from_sockaddr(entry->ifa_addr, address.ip);
    vbi_ip_to_sockaddr(address.ip, 0, &address.sockaddr);
    if (vbi_ip_is_link_local(address.ip))
        address.sockaddr.v6.sin6_scope_id = netdev->index;
    return vbi_arena_copy(&snapshot->arena, &address, sizeof address);
}

int vbi_read_network(struct vbi_snapshot *snapshot)
{
    struct ifaddrs *entries;
    if (getifaddrs(&entries) != 0)
        return vbi_fail_errno(errno, "cannot list the network interfaces");

    struct vbi_netdev_address *link_local = NULL;
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
        int family = entry->ifa_addr ? entry->ifa_addr->sa_family : AF_UNSPEC;
        struct vbi_netdev *netdev = netdev_of(snapshot, entry);
        if (!netdev)
            break;
        if (family == AF_PACKET)
            read_link(netdev, entry);
        if (family != AF_INET && family != AF_INET6)
            continue;
        struct vbi_netdev_address *address = read_address(snapshot, netdev, entry);
        if (address)
            vbi_chain(vbi_ip_is_link_local(address->ip) ? &link_local : &snapshot->addresses,
                      address);
    }
    vbi_chain(&snapshot->addresses, link_local);
    freeifaddrs(entries);
    return snapshot->arena.exhausted ? vbi_no_memory() : 0;
}
