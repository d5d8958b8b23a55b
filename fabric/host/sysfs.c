#include "host/sysfs.h"

#include "base/scratch.h"
#include "host/links.h"
#include "host/pci.h"
#include "host/routing.h"
#include "model/faults.h"
#include "shared/counters.h"

#include <endian.h>
#include <inttypes.h>
#include <net/if_arp.h>
#include <net/route.h>
#include <rdma/rdma_user_cm.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#define MULTIPORT "multiport"

enum {
    UVERBS_MAJOR = 231,
    UVERBS_FIRST_MINOR = 192,
    ROUTE_LINE_WIDTH = 127, /* the kernel pads every line of /proc/net/route */
    PCI_CLASS_ETHERNET = 0x020000,
    PCI_CLASS_INFINIBAND = 0x020700
};

struct text {
    char text[3 * HOST_MAX_HARDWARE_ADDRESS + 1];
};

/* Hexadecimal, with a colon after every @group bytes. */
static struct text hex_of(const void *bytes, size_t size, size_t group)
{
    struct text out = {""};
    for (size_t i = 0, used = 0; i < size; i++)
        used += snprintf(out.text + used, sizeof out.text - used, "%s%02x",
                         i && i % group == 0 ? ":" : "", ((const uint8_t *)bytes)[i]);
    return out;
}

static struct text numbered(const char *prefix, unsigned number)
{
    struct text out;
    snprintf(out.text, sizeof out.text, "%s%u", prefix, number);
    return out;
}

static struct text uverbs_of(const struct model_device *device)
{
    return numbered("uverbs", model_device_number(device));
}

/*
 * What lies between a card's function and its @class entry. UCX 1.22 confuses the addresses of two
 * ports directly under one function, so a card with several ports gets an extra level.
 */
static const char *extra_level(const struct model_device *device, const char *class)
{
    return device->ports.count > 1 && strcmp(class, "infiniband") == 0 ? "/" MULTIPORT : "";
}

static void each_card(const struct view_folder *root,
                      void (*write)(const struct view_folder *, const struct model_device *))
{
    MODEL_EACH (device, model_topology()->devices, model_my_host()->devices)
        if (!model_device_is_removed(device))
            write(root, device);
}

static void write_counters(const struct view_folder *folder, const struct model_port *port,
                           struct port_counters counters)
{
    view_file(folder, "port_xmit_packets", "%" PRIu64, counters.xmit_packets);
    view_file(folder, "port_rcv_packets", "%" PRIu64, counters.rcv_packets);
    /* Data is counted in words of four bytes. */
    view_file(folder, "port_xmit_data", "%" PRIu64, counters.xmit_bytes / 4);
    view_file(folder, "port_rcv_data", "%" PRIu64, counters.rcv_bytes / 4);
    view_file(folder, "link_downed", "%u", (model_port_transitions(port) + !port->starts_down) / 2);
}

/* The fabric's links have no such errors. */
static void write_error_counters(const struct view_folder *folder)
{
    static const char *const names[] = {"VL15_dropped",
                                        "excessive_buffer_overrun_errors",
                                        "link_error_recovery",
                                        "local_link_integrity_errors",
                                        "port_rcv_constraint_errors",
                                        "port_rcv_errors",
                                        "port_rcv_remote_physical_errors",
                                        "port_rcv_switch_relay_errors",
                                        "port_xmit_constraint_errors",
                                        "port_xmit_discards",
                                        "port_xmit_wait",
                                        "symbol_error"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        view_file(folder, names[i], "0");
}

void sysfs_refresh_counters(const char *root, const char *name)
{
    if (name && !strstr(name, "/counters"))
        return;
    MODEL_EACH (port, model_topology()->ports, model_my_host()->ports) {
        const struct model_device *device = model_device_at(port->device);
        bool failed = false;
        struct view_folder folder = {.root = root, .failed = &failed};
        snprintf(folder.path, sizeof folder.path,
                 "/sys/devices/%s%s/infiniband/%s/ports/%u/counters",
                 pci_directory(&device->pci).text, extra_level(device, "infiniband"), device->name,
                 port->number);
        if (name && !strstr(name, folder.path))
            continue;
        struct port_counters counters;
        counters_read(port, &counters);
        write_counters(&folder, port, counters);
    }
}

static void write_gids(const struct view_folder *parent, const struct model_port *port)
{
    struct view_folder gids, attributes, types, netdevs;
    view_folder(parent, &gids, "gids");
    view_folder(parent, &attributes, "gid_attrs");
    view_folder(&attributes, &types, "types");
    view_folder(&attributes, &netdevs, "ndevs");
    for (unsigned i = 0; i < port->gids.count; i++) {
        const struct model_gid *entry = model_port_gid(port, i);
        union ibv_gid gid = entry ? entry->gid : (union ibv_gid){0};
        struct text name = numbered("", i);
        char netdev[IF_NAMESIZE];
        view_file(&gids, name.text, "%s", hex_of(&gid, sizeof gid, 2).text);
        if (entry)
            view_file(&types, name.text,
                      entry->type == IBV_GID_TYPE_ROCE_V2 ? "RoCE v2" : "IB/RoCE v1");
        if (entry && entry->ifindex && if_indextoname(entry->ifindex, netdev))
            view_file(&netdevs, name.text, "%s", netdev);
    }
}

static void write_port(const struct view_folder *ports, const struct model_port *port)
{
    struct view_folder folder, inner;
    bool up = model_port_is_up(port), ib = port->link == MODEL_IB;
    bool has_lid = up || !port->lacks_manager;
    view_folder(ports, &folder, numbered("", port->number).text);
    view_file(&folder, "state", up ? "4: ACTIVE" : port->lacks_manager ? "2: INIT" : "1: DOWN");
    view_file(&folder, "phys_state", up || port->lacks_manager ? "5: LinkUp" : "2: Polling");
    view_file(&folder, "link_layer", ib ? "InfiniBand" : "Ethernet");
    view_file(&folder, "rate", "%s", model_port_rate(port).text);
    view_file(&folder, "cap_mask", "0x%08x", model_port_capabilities(port));
    view_file(&folder, "lid", "0x%x", has_lid ? port->lid : 0);
    view_file(&folder, "lid_mask_count", "%u", has_lid ? port->lmc : 0);
    view_file(&folder, "sm_lid", "0x%x", ib && has_lid ? MODEL_SM_LID : 0);
    view_file(&folder, "sm_sl", "0");
    write_gids(&folder, port);
    view_folder(&folder, &inner, "pkeys");
    for (unsigned i = 0; i < port->pkey_count; i++)
        view_file(&inner, numbered("", i).text, "0x%04x", port->pkeys[i]);
    view_folder(&folder, &inner, "counters");
    write_counters(&inner, port, (struct port_counters){0}); /* refreshed when read */
    write_error_counters(&inner);
}

/* The directory of a device of @class that belongs to a card's PCI function. */
static void start_device(const struct view_folder *function, const struct model_device *device,
                         const char *class, const char *name, struct view_folder *folder)
{
    struct view_folder between, devices;
    const char *further = *extra_level(device, class) ? "../" : "";
    if (*further) {
        view_folder(function, &between, MULTIPORT);
        view_link(function, class, MULTIPORT "/%s", class);
        view_link(&between, "device", "../../%s", pci_address(&device->pci).text);
    }
    view_folder(*further ? &between : function, &devices, class);
    view_folder(&devices, folder, name);
    view_link(folder, "device", "%s../../../%s", further, pci_address(&device->pci).text);
    view_link(folder, "subsystem", "%s../../%s/class/%s", further,
              pci_way_to_sys(&device->pci).text, class);
}

static void write_card(const struct view_folder *function, const struct model_device *device)
{
    struct view_folder card, ports;
    uint64_t guid = htobe64(device->node_guid);
    start_device(function, device, "infiniband", device->name, &card);
    view_file(&card, "node_type", device->is_iwarp ? "4: RNIC" : "1: CA");
    view_file(&card, "node_guid", "%s", hex_of(&guid, sizeof guid, 2).text);
    view_file(&card, "sys_image_guid", "%s", hex_of(&guid, sizeof guid, 2).text);
    view_file(&card, "node_desc", "%s %s", model_my_host()->name, device->name);
    view_file(&card, "fw_ver", MODEL_FIRMWARE);
    view_file(&card, "hca_type", "Verbena");
    view_file(&card, "hw_rev", "0");
    view_file(&card, "board_id", "software-fabric");
    view_file(&card, "uevent", "NAME=%s", device->name);
    view_folder(&card, &ports, "ports");
    MODEL_EACH (port, model_topology()->ports, device->ports)
        write_port(&ports, port);
}

static void write_uverbs(const struct view_folder *function, const struct model_device *device)
{
    struct view_folder folder;
    unsigned minor = UVERBS_FIRST_MINOR + model_device_number(device);
    start_device(function, device, "infiniband_verbs", uverbs_of(device).text, &folder);
    view_file(&folder, "ibdev", "%s", device->name);
    view_file(&folder, "abi_version", "1");
    view_file(&folder, "dev", "%d:%u", UVERBS_MAJOR, minor);
    view_file(&folder, "uevent", "MAJOR=%d\nMINOR=%u\nDEVNAME=infiniband/%s", UVERBS_MAJOR, minor,
              uverbs_of(device).text);
}

static void write_link(const struct view_folder *folder, const struct host_link *link)
{
    const struct model_interface *parent = NULL;
    bool running = link->flags & IFF_RUNNING;
    if (link->interface && link->interface->parent != MODEL_NONE)
        parent = &model_topology()->interfaces[link->interface->parent];
    view_file(folder, "ifindex", "%u", link->ifindex);
    view_file(folder, "iflink", "%u", parent ? parent->ifindex : link->ifindex);
    view_file(folder, "type", "%u", link->type);
    view_file(folder, "mtu", "%u", link->mtu);
    view_file(folder, "flags", "0x%x", link->flags & ~IFF_RUNNING);
    view_file(folder, "operstate", running ? "up" : "down");
    view_file(folder, "carrier", "%d", running);
    view_file(folder, "addr_len", "%u", link->hardware_length);
    view_file(folder, "address", "%s", hex_of(link->hardware, link->hardware_length, 1).text);
    view_file(folder, "broadcast", "%s", hex_of(link->broadcast, link->hardware_length, 1).text);
    view_file(folder, "dev_port", "%d", link->port && !parent ? link->port->number - 1 : 0);
    view_file(folder, "uevent", "INTERFACE=%s\nIFINDEX=%u", link->name, link->ifindex);
    if (link->port)
        view_file(folder, "speed", "%u", model_port_rate(link->port).mbps);
    if (link->interface && link->type == ARPHRD_INFINIBAND) {
        view_file(folder, "pkey", "0x%04x", link->interface->pkey);
        view_file(folder, "mode", "datagram");
    }
    if (parent)
        view_file(folder, "parent", "%s", parent->name);
}

/* The card whose function has the interface; NULL for an IPoIB child, or without RDMA. */
static const struct model_device *card_of(const struct model_interface *interface)
{
    if (!interface || interface->port == MODEL_NONE || interface->pkey != MODEL_DEFAULT_PKEY)
        return NULL;
    const struct model_device *device = model_device_at(model_port_at(interface->port)->device);
    return model_device_is_removed(device) ? NULL : device;
}

static void write_interfaces(const struct view_folder *function, const struct model_device *device)
{
    struct view_folder folder;
    struct host_link link;
    view_folder(function, &folder, "net");
    /* A bond's slaves have no names of their own here, so the second card links to the bond. */
    MODEL_EACH (interface, model_topology()->interfaces, model_my_host()->interfaces) {
        if (interface->standby_port == MODEL_NONE)
            continue;
        const struct model_device *first = model_device_at(model_port_at(interface->port)->device);
        if (first != device && model_port_at(interface->standby_port)->device == device->index)
            view_link(&folder, interface->name, "../%s/devices/%s/net/%s",
                      pci_way_to_sys(&device->pci).text, pci_directory(&first->pci).text,
                      interface->name);
    }
    MODEL_EACH (interface, model_topology()->interfaces, model_my_host()->interfaces) {
        if (card_of(interface) != device)
            continue;
        start_device(function, device, "net", interface->name, &folder);
        if (!model_my_host()->is_machine && host_link_by_index(interface->ifindex, &link))
            write_link(&folder, &link);
        else
            view_file(&folder, "dev_port", "%d", model_port_at(interface->port)->number - 1);
    }
}

static void write_function(const struct view_folder *root, const struct model_device *device)
{
    struct view_folder function;
    bool is_ib = model_device_port(device, 1)->link == MODEL_IB;
    pci_write_function(root, &device->pci, is_ib ? PCI_CLASS_INFINIBAND : PCI_CLASS_ETHERNET,
                       &function);
    write_card(&function, device);
    write_uverbs(&function, device);
    write_interfaces(&function, device);
}

void sysfs_write_functions(const struct view_folder *root)
{
    pci_write_tree(root);
    each_card(root, write_function);
}

static void link_function(const struct view_folder *root, const struct model_device *device)
{
    pci_link_function(root, &device->pci);
}

void sysfs_write_pci_bus(const struct view_folder *root)
{
    pci_link_tree(root);
    each_card(root, link_function);
}

static void link_device(const struct view_folder *root, const struct model_device *device,
                        const char *class, const char *name)
{
    view_link(root, name, "../../devices/%s%s/%s/%s", pci_directory(&device->pci).text,
              extra_level(device, class), class, name);
}

static void link_card(const struct view_folder *root, const struct model_device *device)
{
    link_device(root, device, "infiniband", device->name);
}

void sysfs_write_card_class(const struct view_folder *root)
{
    each_card(root, link_card);
}

static void link_uverbs(const struct view_folder *root, const struct model_device *device)
{
    link_device(root, device, "infiniband_verbs", uverbs_of(device).text);
}

void sysfs_write_uverbs_class(const struct view_folder *root)
{
    view_file(root, "abi_version", "%d", IB_USER_VERBS_ABI_VERSION);
    each_card(root, link_uverbs);
}

void sysfs_write_rdma_cm(const struct view_folder *root)
{
    view_file(root, "abi_version", "%d", RDMA_USER_CM_ABI_VERSION);
}

void sysfs_write_rdma_cm_link(const struct view_folder *root)
{
    view_link(root, "rdma_cm", "../../devices/virtual/misc/rdma_cm");
}

/* As if the administrator had made each card's directory in configfs. */
static void write_card_settings(const struct view_folder *root, const struct model_device *device)
{
    struct view_folder card, ports, folder;
    view_folder(root, &card, device->name);
    view_folder(&card, &ports, "ports");
    MODEL_EACH (port, model_topology()->ports, device->ports) {
        view_folder(&ports, &folder, numbered("", port->number).text);
        view_file(&folder, "default_roce_tos", "%u", port->default_traffic_class);
        view_file(&folder, "default_roce_mode",
                  port->link == MODEL_ROCE ? "RoCE v2" : "IB/RoCE v1");
    }
}

void sysfs_write_rdma_cm_settings(const struct view_folder *root)
{
    each_card(root, write_card_settings);
}

/* Programs check that it is a character device which they may use. */
static void write_device_file(const struct view_folder *root, const struct model_device *device)
{
    view_link(root, uverbs_of(device).text, "/dev/null");
}

void sysfs_write_device_files(const struct view_folder *root)
{
    view_link(root, "rdma_cm", "/dev/null");
    each_card(root, write_device_file);
}

void sysfs_write_net_class(const struct view_folder *root)
{
    struct host_link link;
    for (unsigned ifindex = 1; host_link_by_index(ifindex, &link); ifindex++) {
        if (card_of(link.interface))
            link_device(root, card_of(link.interface), "net", link.name);
        else
            view_link(root, link.name, "../../devices/virtual/net/%s", link.name);
    }
}

void sysfs_write_virtual_links(const struct view_folder *root)
{
    struct view_folder folder;
    struct host_link link;
    for (unsigned ifindex = 1; host_link_by_index(ifindex, &link); ifindex++) {
        if (card_of(link.interface))
            continue;
        view_folder(root, &folder, link.name);
        view_link(&folder, "subsystem", "../../../../class/net");
        write_link(&folder, &link);
    }
}

static void write_arp_defaults(const struct view_folder *root, const char *name)
{
    static const char *const settings[] = {"arp_ignore", "arp_announce", "arp_filter", "rp_filter",
                                           "accept_local"};
    struct view_folder folder;
    view_folder(root, &folder, name);
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        view_file(&folder, settings[i], "0");
}

void sysfs_write_arp_settings(const struct view_folder *root)
{
    struct host_link link;
    write_arp_defaults(root, "all");
    for (unsigned ifindex = 1; host_link_by_index(ifindex, &link); ifindex++)
        write_arp_defaults(root, link.name);
}

/* Addresses appear as words of this machine's byte order. */
static unsigned word_of(struct model_ip ip)
{
    return htonl(model_ip_low_word(ip));
}

static void write_route(const struct host_route *route, unsigned metric, void *file)
{
    char line[ROUTE_LINE_WIDTH + 1];
    bool has_router = route->kind == HOST_ROUTE_BY_ROUTER;
    if (!model_ip_is_v4(route->source->ip))
        return;
    unsigned first = word_of(host_subnet_first(route->subnet));
    snprintf(line, sizeof line, "%s\t%08X\t%08X\t%04X\t0\t0\t%u\t%08X\t0\t0\t0",
             host_interface_of(route->source)->name, first,
             has_router ? word_of(host_route_gateway(route)) : 0,
             RTF_UP | (has_router ? RTF_GATEWAY : 0) |
                 (route->subnet->prefix_bits == 32 ? RTF_HOST : 0),
             metric, ~(first ^ word_of(host_subnet_last(route->subnet))));
    fprintf(file, "%-*s\n", ROUTE_LINE_WIDTH, line);
}

/* /proc/net/route. */
void sysfs_write_routes(const struct view_folder *root)
{
    SCRATCH_PATH(path);
    FILE *file =
        snprintf(path, PATH_MAX, "%s/route", root->root) < PATH_MAX ? fopen(path, "we") : NULL;
    if (!file) {
        *root->failed = true;
        return;
    }
    fprintf(file, "%-*s\n", ROUTE_LINE_WIDTH,
            "Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT");
    host_each_route(write_route, file);
    *root->failed |= ferror(file) || fchmod(fileno(file), 0444);
    *root->failed |= fclose(file) != 0;
}
