/* The calls that list a virtual host's interfaces. Netlink is in rtnetlink.c. */
#include "host/host.h"
#include "host/links.h"
#include "host/routing.h"
#include "model/wire.h"

#include <ifaddrs.h>
#include <linux/sockios.h>
#include <netpacket/packet.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>

static struct model_ip netmask_of(const struct model_address *address)
{
    struct model_ip mask = {0};
    unsigned bits = address->prefix_bits + (model_ip_is_v4(address->ip) ? 96 : 0);
    for (unsigned bit = 0; bit < bits; bit++)
        mask.bytes[bit / 8] |= 0x80 >> bit % 8;
    return mask;
}

union any_address {
    struct sockaddr plain;
    struct sockaddr_in6 v6;
    struct sockaddr_ll link;
    char bytes[offsetof(struct sockaddr_ll, sll_addr) + HOST_MAX_HARDWARE_ADDRESS];
};

struct entry {
    struct ifaddrs public;
    union any_address address, netmask, broadcast;
    char name[IF_NAMESIZE];
};

static void start_entry(struct entry *entry, const struct host_link *link)
{
    snprintf(entry->name, sizeof entry->name, "%s", link->name);
    entry->public = (struct ifaddrs){.ifa_next = &entry[1].public,
                                     .ifa_name = entry->name,
                                     .ifa_flags = link->flags,
                                     .ifa_addr = &entry->address.plain};
}

static void put_hardware(union any_address *out, const struct host_link *link, const uint8_t *bytes)
{
    out->link = (struct sockaddr_ll){.sll_family = AF_PACKET,
                                     .sll_ifindex = link->ifindex,
                                     .sll_hatype = link->type,
                                     .sll_halen = link->hardware_length};
    memcpy(out->bytes + offsetof(struct sockaddr_ll, sll_addr), bytes, link->hardware_length);
}

static void describe_link(struct entry *entry, const struct host_link *link)
{
    start_entry(entry, link);
    put_hardware(&entry->address, link, link->hardware);
    put_hardware(&entry->broadcast, link, link->broadcast);
    entry->public.ifa_broadaddr = &entry->broadcast.plain;
}

static void describe_address(struct entry *entry, const struct host_link *link,
                             const struct model_address *address)
{
    int family = model_ip_family(address->ip);
    start_entry(entry, link);
    model_ip_to_sockaddr(address->ip, 0, family, &entry->address);
    model_ip_to_sockaddr(netmask_of(address), 0, family, &entry->netmask);
    entry->public.ifa_netmask = &entry->netmask.plain;
    if (family == AF_INET) {
        model_ip_to_sockaddr(host_subnet_last(address), 0, family, &entry->broadcast);
        entry->public.ifa_broadaddr = &entry->broadcast.plain;
    } else if (model_ip_is_link_local(address->ip)) {
        entry->address.v6.sin6_scope_id = link->ifindex;
    }
}

static struct entry wire_entry; /* outside the list's block, so freeifaddrs() leaves it */

static void describe_wire(void)
{
    struct host_link link = {.name = model_topology()->interfaces[0].name,
                             .flags = IFF_UP | IFF_RUNNING | IFF_LOOPBACK};
    describe_address(&wire_entry, &link, &model_topology()->addresses[0]);
    wire_entry.public.ifa_next = NULL;
}

/* Each GID of a card is an address of its interface, but lo does not list one like 127.0.0.2. */
static void add_wire_address(struct ifaddrs **list)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!*model_directory() || model_attach() || !model_has_wire() ||
        !model_ip_is_loopback(model_wire_address()))
        return;
    for (struct model_ip ip; *list; list = &(*list)->ifa_next)
        if ((*list)->ifa_addr && model_ip_from_sockaddr((*list)->ifa_addr, &ip, NULL) &&
            model_ip_equal(ip, model_wire_address()))
            return;
    pthread_once(&once, describe_wire);
    *list = &wire_entry.public;
}

static int list_machine_addresses(struct ifaddrs **list)
{
    int result = REAL(getifaddrs)(list);
    if (result == 0 && *list)
        add_wire_address(list);
    return result;
}

/* One block, as libc's freeifaddrs() expects, in its order: links, IPv4, IPv6. */
MODEL_EXPORT int getifaddrs(struct ifaddrs **list)
{
    const struct model_host *host = host_if_virtual();
    if (!host)
        return list_machine_addresses(list);
    const unsigned entries_of_lo = 3;
    struct entry *entries =
        calloc(entries_of_lo + host->interfaces.count + host->addresses.count, sizeof *entries);
    struct entry *next = entries;
    struct host_link link;
    if (!entries)
        return -1;
    for (unsigned ifindex = 1; host_link_by_index(ifindex, &link); ifindex++)
        describe_link(next++, &link);
    for (int v4 = 1; v4 >= 0; v4--)
        for (unsigned ifindex = 1; host_link_by_index(ifindex, &link); ifindex++)
            for (unsigned i = 0; i < link.address_count; i++)
                if (model_ip_is_v4(link.addresses[i].ip) == v4)
                    describe_address(next++, &link, &link.addresses[i]);
    next[-1].public.ifa_next = NULL;
    *list = &entries->public;
    return 0;
}

MODEL_EXPORT unsigned if_nametoindex(const char *name)
{
    struct host_link link;
    if (!host_if_virtual())
        return REAL(if_nametoindex)(name);
    if (host_link_by_name(name, &link))
        return link.ifindex;
    errno = ENODEV;
    return 0;
}

MODEL_EXPORT char *if_indextoname(unsigned ifindex, char name[IF_NAMESIZE])
{
    struct host_link link;
    if (!host_if_virtual())
        return REAL(if_indextoname)(ifindex, name);
    if (!host_link_by_index(ifindex, &link)) {
        errno = ENXIO;
        return NULL;
    }
    snprintf(name, IF_NAMESIZE, "%s", link.name);
    return name;
}

MODEL_EXPORT struct if_nameindex *if_nameindex(void)
{
    const struct model_host *host = host_if_virtual();
    if (!host)
        return REAL(if_nameindex)();
    struct if_nameindex *list = calloc(host->interfaces.count + 2, sizeof *list);
    struct host_link link;
    for (unsigned i = 0; list && host_link_by_index(i + 1, &link); i++) {
        list[i].if_name = strdup(link.name);
        if (!list[i].if_name) {
            while (i--)
                free(list[i].if_name);
            free(list);
            return NULL;
        }
        list[i].if_index = link.ifindex;
    }
    return list;
}

static void list_v4_addresses(struct ifconf *request)
{
    struct host_link link;
    int count = 0,
        room = request->ifc_req ? request->ifc_len / (int)sizeof(struct ifreq) : INT32_MAX;
    for (unsigned ifindex = 1; host_link_by_index(ifindex, &link); ifindex++)
        for (unsigned i = 0; i < link.address_count && count < room; i++) {
            if (!model_ip_is_v4(link.addresses[i].ip))
                continue;
            struct ifreq entry = {0};
            snprintf(entry.ifr_name, sizeof entry.ifr_name, "%s", link.name);
            model_ip_to_sockaddr(link.addresses[i].ip, 0, AF_INET, &entry.ifr_addr);
            if (request->ifc_req)
                request->ifc_req[count] = entry;
            count++;
        }
    request->ifc_len = count * sizeof(struct ifreq);
}

static int query_v4_address(const struct host_link *link, unsigned long command,
                            struct ifreq *request)
{
    for (unsigned i = 0; i < link->address_count; i++) {
        const struct model_address *address = &link->addresses[i];
        if (!model_ip_is_v4(address->ip))
            continue;
        struct model_ip answer = command == SIOCGIFNETMASK   ? netmask_of(address)
                                 : command == SIOCGIFBRDADDR ? host_subnet_last(address)
                                                             : address->ip;
        model_ip_to_sockaddr(answer, 0, AF_INET, &request->ifr_addr);
        return 0;
    }
    return EADDRNOTAVAIL;
}

static int query_interface(unsigned long command, struct ifreq *request)
{
    struct host_link link;
    if (command == SIOCGIFNAME)
        return if_indextoname(request->ifr_ifindex, request->ifr_name) ? 0 : ENODEV;
    if (!host_link_by_name(request->ifr_name, &link))
        return ENODEV;
    switch (command) {
    case SIOCGIFINDEX:
        request->ifr_ifindex = link.ifindex;
        return 0;
    case SIOCGIFFLAGS:
        request->ifr_flags = link.flags;
        return 0;
    case SIOCGIFMTU:
        request->ifr_mtu = link.mtu;
        return 0;
    case SIOCGIFHWADDR:
        request->ifr_hwaddr.sa_family = link.type;
        memcpy(request->ifr_hwaddr.sa_data, link.hardware, sizeof request->ifr_hwaddr.sa_data);
        return 0;
    case SIOCGIFADDR:
    case SIOCGIFDSTADDR:
    case SIOCGIFBRDADDR:
    case SIOCGIFNETMASK:
        return query_v4_address(&link, command, request);
    default:
        return EOPNOTSUPP;
    }
}

MODEL_EXPORT int ioctl(int fd, unsigned long command, ...)
{
    va_list args;
    va_start(args, command);
    void *argument = va_arg(args, void *);
    va_end(args);
    if (command < SIOCGIFNAME || command > SIOCETHTOOL || !argument || !host_if_virtual())
        return REAL(ioctl)(fd, command, argument);
    if (command != SIOCGIFCONF)
        return host_result(query_interface(command, argument));
    list_v4_addresses(argument);
    return 0;
}
