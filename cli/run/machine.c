#include "run/machine.h"

#include <dlfcn.h>
#include <errno.h>
#include <gnu/lib-names.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static unsigned prefix_bits(const struct sockaddr *netmask)
{
    struct model_ip mask;
    unsigned bits = 0;
    if (!netmask || !model_ip_from_sockaddr(netmask, &mask, NULL))
        return 0;
    for (unsigned i = netmask->sa_family == AF_INET ? 12 : 0; i < sizeof mask.bytes; i++)
        bits += __builtin_popcount(mask.bytes[i]);
    return bits;
}

static bool describe(int fd, const struct ifaddrs *entry, struct machine_address *address)
{
    struct ifreq request = {0};
    if (!entry->ifa_addr || !model_ip_from_sockaddr(entry->ifa_addr, &address->ip, NULL))
        return false;
    address->prefix_bits = prefix_bits(entry->ifa_netmask);
    address->flags = entry->ifa_flags;
    snprintf(address->interface, sizeof address->interface, "%.*s",
             (int)strcspn(entry->ifa_name, ":"), entry->ifa_name);
    memcpy(request.ifr_name, address->interface, sizeof request.ifr_name);
    if (syscall(SYS_ioctl, fd, SIOCGIFINDEX, &request))
        return false;
    address->ifindex = request.ifr_ifindex;
    address->mtu = syscall(SYS_ioctl, fd, SIOCGIFMTU, &request) ? 0 : request.ifr_mtu;
    return true;
}

static size_t describe_all(const struct ifaddrs *all, struct machine_address **list)
{
    size_t room = 1, count = 0;
    for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next)
        room++;
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    *list = calloc(room, sizeof **list);
    for (struct machine_address address; *list && all; all = all->ifa_next) {
        if (!describe(fd, all, &address))
            continue;
        size_t at = count++;
        for (; at && (*list)[at - 1].ifindex > address.ifindex; at--)
            (*list)[at] = (*list)[at - 1];
        (*list)[at] = address;
    }
    close(fd);
    return count;
}

void *machine_function(const char *name)
{
    return dlsym(dlopen(LIBC_SO, RTLD_LAZY), name);
}

size_t machine_addresses(struct machine_address **list)
{
    struct ifaddrs *all;
    *list = NULL;
    if (MACHINE_CALL(getifaddrs)(&all))
        return 0;
    size_t count = describe_all(all, list);
    freeifaddrs(all);
    return count;
}

int machine_try_udp(const struct machine_address *address, uint16_t port)
{
    struct sockaddr_in6 name;
    int family = model_ip_family(address->ip), fd = socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno;
    socklen_t length = model_ip_to_sockaddr(address->ip, port, family, &name);
    name.sin6_scope_id = address->ifindex;
    int error = syscall(SYS_bind, fd, &name, length) ? errno : 0;
    close(fd);
    return error;
}
