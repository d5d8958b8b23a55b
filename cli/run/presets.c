/* Topologies that have a name: this machine with each kind of link, and the shipped files. */
#include "run/topologies.h"

#include "cli.h"
#include "run/derive.h"
#include "run/environment.h"

#include <dlfcn.h>
#include <errno.h>
#include <glob.h>
#include <gnu/lib-names.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

enum {
    MAX_MACHINE_ADDRESSES = 60 /* two GIDs each, and as many holes */
};

const char *const topology_link_names[] = {"ib", "roce", "iwarp", NULL};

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

static void add_machine_interface(struct model_topology *topology, const struct ifaddrs *all,
                                  const struct if_nameindex *name)
{
    struct model_interface *interface = NULL;
    size_t length = strlen(name->if_name);
    for (; all && topology->address_count < MAX_MACHINE_ADDRESSES; all = all->ifa_next) {
        struct model_ip ip;
        if (!all->ifa_addr || !model_ip_from_sockaddr(all->ifa_addr, &ip, NULL) ||
            strcspn(all->ifa_name, ":") != length ||
            strncmp(all->ifa_name, name->if_name, length) != 0)
            continue;
        if (!interface) {
            interface = topology_add_interface(topology);
            snprintf(interface->name, sizeof interface->name, "%s", name->if_name);
            interface->ifindex = name->if_index;
            interface->port = 0;
        }
        struct model_address *address = topology_add_address(topology);
        address->ip = ip;
        address->prefix_bits = prefix_bits(all->ifa_netmask);
    }
}

/* Ask libc itself: inside a run on a virtual host, the plain calls would describe that host. */
static void add_machine_interfaces(struct model_topology *topology)
{
    void *libc = dlopen(LIBC_SO, RTLD_LAZY);
    if (!libc)
        return;
    __typeof__(getifaddrs) *list_addresses = dlsym(libc, "getifaddrs");
    __typeof__(if_nameindex) *list_names = dlsym(libc, "if_nameindex");
    struct if_nameindex *names = list_names();
    struct ifaddrs *addresses;
    if (names && list_addresses(&addresses) == 0) {
        for (const struct if_nameindex *name = names; name->if_name; name++)
            add_machine_interface(topology, addresses, name);
        freeifaddrs(addresses);
    }
    if (names)
        if_freenameindex(names);
    dlclose(libc);
}

/* This machine as one host, with device vb0 and one port of @link. */
static void topology_of_machine(struct model_topology *topology, enum model_link link)
{
    struct utsname names = {.nodename = "localhost"};
    struct model_host *host = topology_add_host(topology);
    syscall(SYS_uname, &names);
    snprintf(host->name, sizeof host->name, "%.63s", names.nodename);
    host->is_machine = true;
    topology_add_network(topology);
    add_machine_interfaces(topology);
    snprintf(topology_add_device(topology)->name, MODEL_NAME_SIZE, "vb0");
    topology_add_port(topology, link);
    topology_finish_port(topology, NULL);
    topology_assign_lids(topology);
}

static bool preset_path(const char *name, char path[PATH_MAX])
{
    char relative[NAME_MAX];
    int length = snprintf(relative, sizeof relative,
                          VERBENA_BIN_TO_DATA "/verbena/topologies/%s.yaml", name);
    return length < (int)sizeof relative && path_beside_command(relative, path);
}

static void fail_listing_presets(const char *name)
{
    char pattern[PATH_MAX], list[1024] = "ib, roce, iwarp";
    glob_t found;
    if (preset_path("*", pattern) && glob(pattern, 0, NULL, &found) == 0) {
        for (size_t i = 0; i < found.gl_pathc; i++) {
            const char *file = strrchr(found.gl_pathv[i], '/') + 1;
            snprintf(list + strlen(list), sizeof list - strlen(list), ", %.*s",
                     (int)strcspn(file, "."), file);
        }
        globfree(&found);
    }
    cli_fail("%s: there is no such file or preset; the presets are %s", name, list);
}

bool topology_by_name(struct model_topology *topology, const char *name)
{
    char path[PATH_MAX];
    for (int link = 0; topology_link_names[link]; link++)
        if (strcmp(name, topology_link_names[link]) == 0) {
            topology_of_machine(topology, link);
            return true;
        }
    if (!strchr(name, '/') && preset_path(name, path) && access(path, F_OK) == 0)
        return topology_of_file(topology, path);
    if (access(name, F_OK) == 0 || errno != ENOENT)
        return topology_of_file(topology, name);
    fail_listing_presets(name);
    return false;
}
