/* Topologies that have a name: this machine with each kind of link, and the shipped files. */
#include "run/topologies.h"

#include "cli.h"
#include "model/wire.h"
#include "run/derive.h"
#include "run/environment.h"

#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

enum {
    MAX_MACHINE_ADDRESSES = 60 /* two GIDs each, and as many holes */
};

const char *const topology_link_names[] = {"ib", "roce", "iwarp", NULL};

static void add_address(struct model_topology *topology, const struct machine_address *real)
{
    unsigned count = topology->interface_count;
    if (!count || topology->interfaces[count - 1].ifindex != real->ifindex) {
        struct model_interface *interface = topology_add_interface(topology);
        snprintf(interface->name, sizeof interface->name, "%s", real->interface);
        interface->ifindex = real->ifindex;
        interface->port = 0;
    }
    struct model_address *address = topology_add_address(topology);
    address->ip = real->ip;
    address->prefix_bits = real->prefix_bits;
}

/* This machine as one host, with device vb0 and one port of @link that is still to be finished. */
static void add_machine(struct model_topology *topology, enum model_link link,
                        const struct machine_address *addresses, size_t count)
{
    struct utsname names = {.nodename = "localhost"};
    struct model_host *host = topology_add_host(topology);
    syscall(SYS_uname, &names);
    snprintf(host->name, sizeof host->name, "%.63s", names.nodename);
    host->is_machine = true;
    topology_add_network(topology);
    for (size_t i = 0; i < count && i < MAX_MACHINE_ADDRESSES; i++)
        add_address(topology, &addresses[i]);
    snprintf(topology_add_device(topology)->name, MODEL_NAME_SIZE, "vb0");
    topology_add_port(topology, link);
}

static void topology_of_machine(struct model_topology *topology, enum model_link link)
{
    struct machine_address *addresses;
    size_t count = machine_addresses(&addresses);
    add_machine(topology, link, addresses, count);
    free(addresses);
    topology_finish_port(topology, NULL);
    topology_assign_lids(topology);
}

void topology_of_wire(struct model_topology *topology, const struct machine_address *address)
{
    const struct model_gid gids[MODEL_MAX_PORT_GIDS] = {
        {model_ip_to_gid(address->ip), true, IBV_GID_TYPE_ROCE_V2, address->ifindex}};
    struct model_device *device = topology->devices;
    struct model_port *port = topology->ports;
    add_machine(topology, MODEL_ROCE, address, 1);
    topology->has_wire = true;
    device->without |= MODEL_XRC | MODEL_MULTICAST;
    device->node_guid = port->guid = topology_guid_of_address(address->ip);
    port->mtu = wire_largest_mtu(address->mtu);
    topology_finish_port(topology, gids);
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
