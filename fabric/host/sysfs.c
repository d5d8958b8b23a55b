/* What the views hold, in the kernel's formats. */
#include "base/kernel.h"
#include "host/links.h"
#include "host/views.h"
#include "model/faults.h"

#include <endian.h>
#include <inttypes.h>
#include <net/if_arp.h>
#include <rdma/rdma_user_cm.h>
#include <stdio.h>

enum {
    UVERBS_MAJOR = 231,
    UVERBS_FIRST_MINOR = 192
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

static void write_counters(const struct view_folder *folder, const struct model_port *port)
{
    struct device_counters counters;
    device_port_counters(port, &counters);
    view_file(folder, "port_xmit_packets", "%" PRIu64, counters.xmit_packets);
    view_file(folder, "port_rcv_packets", "%" PRIu64, counters.rcv_packets);
    /* Data is counted in words of four bytes. */
    view_file(folder, "port_xmit_data", "%" PRIu64, counters.xmit_bytes / 4);
    view_file(folder, "port_rcv_data", "%" PRIu64, counters.rcv_bytes / 4);
    view_file(folder, "link_downed", "%u", (model_port_transitions(port) + !port->starts_down) / 2);
}

void sysfs_refresh_counters(const struct view_folder *root, const char *path)
{
    if (!strstr(path, "/counters"))
        return;
    MODEL_EACH (port, model_topology()->ports, model_my_host()->ports) {
        struct view_folder folder = *root;
        size_t used = strlen(folder.path);
        snprintf(folder.path + used, sizeof folder.path - used, "/%s/ports/%u/counters",
                 model_device_at(port->device)->name, port->number);
        if (strstr(path, folder.path + used))
            write_counters(&folder, port);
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
    view_folder(ports, &folder, numbered("", port->number).text);
    view_file(&folder, "state", up ? "4: ACTIVE" : port->lacks_manager ? "2: INIT" : "1: DOWN");
    view_file(&folder, "phys_state", up || port->lacks_manager ? "5: LinkUp" : "2: Polling");
    view_file(&folder, "link_layer", ib ? "InfiniBand" : "Ethernet");
    view_file(&folder, "rate", "100 Gb/sec (4X EDR)");
    view_file(&folder, "lid", "0x%x", port->lid);
    view_file(&folder, "lid_mask_count", "0");
    view_file(&folder, "sm_lid", "0x%x", ib ? MODEL_SM_LID : 0);
    view_file(&folder, "sm_sl", "0");
    write_gids(&folder, port);
    view_folder(&folder, &inner, "pkeys");
    for (unsigned i = 0; i < port->pkey_count; i++)
        view_file(&inner, numbered("", i).text, "0x%04x", port->pkeys[i]);
    view_folder(&folder, &inner, "counters");
}

/* The PCI function, which has the interfaces of all the card's ports but not their children. */
static void write_function(const struct view_folder *card, const struct model_device *device)
{
    struct view_folder function, interfaces, inner;
    view_folder(card, &function, "device");
    view_file(&function, "numa_node", "-1");
    view_folder(&function, &interfaces, "net");
    MODEL_EACH (interface, model_topology()->interfaces, model_my_host()->interfaces) {
        if (interface->port == MODEL_NONE || interface->pkey != MODEL_DEFAULT_PKEY ||
            model_port_at(interface->port)->device != device->index)
            continue;
        view_folder(&interfaces, &inner, interface->name);
        view_file(&inner, "dev_port", "%d", model_port_at(interface->port)->number - 1);
    }
}

static void write_card(const struct view_folder *root, const struct model_device *device)
{
    struct view_folder card, ports;
    uint64_t guid = htobe64(device->node_guid);
    view_folder(root, &card, device->name);
    view_file(&card, "node_type", device->is_iwarp ? "4: RNIC" : "1: CA");
    view_file(&card, "node_guid", "%s", hex_of(&guid, sizeof guid, 2).text);
    view_file(&card, "sys_image_guid", "%s", hex_of(&guid, sizeof guid, 2).text);
    view_file(&card, "node_desc", "%s %s", model_my_host()->name, device->name);
    write_function(&card, device);
    view_folder(&card, &ports, "ports");
    MODEL_EACH (port, model_topology()->ports, device->ports)
        write_port(&ports, port);
}

static void each_card(const struct view_folder *root,
                      void (*write)(const struct view_folder *, const struct model_device *))
{
    MODEL_EACH (device, model_topology()->devices, model_my_host()->devices)
        if (!model_device_is_removed(device))
            write(root, device);
}

void sysfs_write_cards(const struct view_folder *root)
{
    each_card(root, write_card);
}

static void write_uverbs(const struct view_folder *root, const struct model_device *device)
{
    struct view_folder folder;
    view_folder(root, &folder, numbered("uverbs", model_device_number(device)).text);
    view_file(&folder, "ibdev", "%s", device->name);
    view_file(&folder, "abi_version", "1");
    view_file(&folder, "dev", "%d:%u", UVERBS_MAJOR,
              UVERBS_FIRST_MINOR + model_device_number(device));
}

void sysfs_write_uverbs(const struct view_folder *root)
{
    view_file(root, "abi_version", "%d", IB_USER_VERBS_ABI_VERSION);
    each_card(root, write_uverbs);
}

void sysfs_write_rdma_cm(const struct view_folder *root)
{
    view_file(root, "abi_version", "%d", RDMA_USER_CM_ABI_VERSION);
}

/* Programs check that it is a character device which they may use. */
static void write_device_file(const struct view_folder *root, const struct model_device *device)
{
    view_link(root, numbered("uverbs", model_device_number(device)).text, "/dev/null");
}

void sysfs_write_device_files(const struct view_folder *root)
{
    view_link(root, "rdma_cm", "/dev/null");
    each_card(root, write_device_file);
}

static void write_link(const struct view_folder *root, const struct host_link *link)
{
    struct view_folder folder;
    const struct model_interface *parent = NULL;
    bool running = link->flags & IFF_RUNNING;
    if (link->interface && link->interface->parent != MODEL_NONE)
        parent = &model_topology()->interfaces[link->interface->parent];
    view_folder(root, &folder, link->name);
    view_file(&folder, "ifindex", "%u", link->ifindex);
    view_file(&folder, "iflink", "%u", parent ? parent->ifindex : link->ifindex);
    view_file(&folder, "type", "%u", link->type);
    view_file(&folder, "mtu", "%u", link->mtu);
    view_file(&folder, "flags", "0x%x", link->flags & ~IFF_RUNNING);
    view_file(&folder, "operstate", running ? "up" : "down");
    view_file(&folder, "carrier", "%d", running);
    view_file(&folder, "addr_len", "%u", link->hardware_length);
    view_file(&folder, "address", "%s", hex_of(link->hardware, link->hardware_length, 1).text);
    view_file(&folder, "broadcast", "%s", hex_of(link->broadcast, link->hardware_length, 1).text);
    view_file(&folder, "dev_port", "%d", link->port && !parent ? link->port->number - 1 : 0);
    if (link->interface && link->type == ARPHRD_INFINIBAND) {
        view_file(&folder, "pkey", "0x%04x", link->interface->pkey);
        view_file(&folder, "mode", "datagram");
    }
    if (parent)
        view_file(&folder, "parent", "%s", parent->name);
}

void sysfs_write_links(const struct view_folder *root)
{
    struct host_link link;
    for (unsigned ifindex = 1; host_link_by_index(ifindex, &link); ifindex++)
        write_link(root, &link);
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
