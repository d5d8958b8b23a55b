/*
 * Discovery on what neither the software fabric nor the kernel's drivers can show. This program
 * stands in for libibverbs and the interface list: one card with one port, and no rdma_cm.
 */
#include "discover/discover.h"
#include "harness/harness.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <netpacket/packet.h>
#include <rdma/rdma_cma.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

static struct {
    struct ibv_device device;
    struct ibv_context context;
    struct ibv_port_attr port;
    struct ibv_gid_entry gids[200];
    size_t gid_count;
    uint16_t pkeys[4];
    int open_errno;
    struct entry {
        struct ifaddrs head;
        struct sockaddr_storage address, broadcast;
    } entries[8];
    size_t entry_count;
    const vb_host *host;
} world;

struct ibv_device **ibv_get_device_list(int *num_devices)
{
    static struct ibv_device *list[] = {&world.device, NULL};
    return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
}

__be64 ibv_get_device_guid(struct ibv_device *device)
{
    return 0;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    world.context.device = device;
    errno = world.open_errno;
    return errno ? NULL : &world.context;
}

int ibv_close_device(struct ibv_context *context)
{
    return 0;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
    *device_attr = (struct ibv_device_attr){.phys_port_cnt = 1, .max_mcast_grp = 1};
    return 0;
}

int(ibv_query_port)(struct ibv_context *context, uint8_t port_num,
                    struct _compat_ibv_port_attr *port_attr)
{
    memcpy(port_attr, &world.port, sizeof world.port);
    return 0;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
    *pkey = htons(world.pkeys[index]);
    return 0;
}

ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
                             size_t max_entries, uint32_t flags, size_t entry_size)
{
    if (max_entries < world.gid_count)
        return -EINVAL;
    memcpy(entries, world.gids, world.gid_count * entry_size);
    return (ssize_t)world.gid_count;
}

struct rdma_event_channel *rdma_create_event_channel(void)
{
    errno = ENOENT;
    return NULL;
}

int getifaddrs(struct ifaddrs **ifap)
{
    *ifap = world.entry_count ? &world.entries[0].head : NULL;
    return 0;
}

void freeifaddrs(struct ifaddrs *ifa)
{
}

static struct entry *add_entry(const char *name)
{
    struct entry *entry = &world.entries[world.entry_count++];
    entry->head.ifa_name = (char *)name;
    entry->head.ifa_addr = (struct sockaddr *)&entry->address;
    entry->head.ifa_broadaddr = (struct sockaddr *)&entry->broadcast;
    if (entry > world.entries)
        entry[-1].head.ifa_next = &entry->head;
    return entry;
}

/* An Ethernet interface, or given a GID an IPoIB one. */
static void add_link(const char *name, int index, const char *gid, uint16_t pkey)
{
    struct entry *entry = add_entry(name);
    struct sockaddr_ll link = {AF_PACKET, .sll_ifindex = index, .sll_halen = gid ? 20 : 6};
    size_t start = offsetof(struct sockaddr_ll, sll_addr);
    memcpy(&entry->address, &link, sizeof link);
    if (gid)
        inet_pton(AF_INET6, gid, (char *)&entry->address + start + 4);
    memcpy((char *)&entry->broadcast + start + 8, &(uint16_t){htons(pkey)}, 2);
}

static void add_address(const char *name, const char *text)
{
    uint8_t ip[16];
    union vbi_sockaddr address;
    CHECK_EQ(inet_pton(AF_INET6, text, ip), 1);
    vbi_ip_to_sockaddr(ip, 0, &address);
    memcpy(&add_entry(name)->address, &address, sizeof address);
}

static void add_gid(uint32_t index, const char *text, enum ibv_gid_type type, uint32_t ifindex)
{
    struct ibv_gid_entry *entry = &world.gids[world.gid_count++];
    *entry = (struct ibv_gid_entry){
        .gid_index = index, .port_num = 1, .gid_type = type, .ndev_ifindex = ifindex};
    CHECK_EQ(inet_pton(AF_INET6, text, entry->gid.raw), 1);
}

SETUP(create_card)
{
    strcpy(world.device.name, "0card"); /* before any that this machine has */
    world.port.state = IBV_PORT_ACTIVE;
    world.port.link_layer = IBV_LINK_LAYER_ETHERNET;
}

TEARDOWN(free_host)
{
    vb_host_free(world.host);
}

static const vb_port *discover(void)
{
    CHECK_EQ(vb_discover(&world.host), 0);
    return world.host->devices->ports;
}

TEST(a_foreign_gid_is_not_taken_for_a_local_interface_with_the_same_index)
{
    add_link("pod0", 2, NULL, 0);
    add_address("pod0", "::ffff:10.9.0.5");
    add_gid(0, "fe80::1", IBV_GID_TYPE_ROCE_V2, 2);
    add_gid(1, "::ffff:10.0.0.1", IBV_GID_TYPE_ROCE_V2, 2);
    add_gid(2, "::ffff:10.9.0.5", IBV_GID_TYPE_ROCE_V2, 7);
    const vb_port *port = discover();
    CHECK(!port->gids);
    CHECK(!port->addresses);
    CHECK_STR(port->problem_id, "no-gid");
    CHECK_CONTAINS(port->problem, "macvlan");
    CHECK_EQ(port->foreign_gids->next->next->index, 2);
}

TEST(an_interface_with_no_address_can_use_its_default_gid)
{
    add_link("net0", 2, NULL, 0);
    add_gid(0, "fe80::1", IBV_GID_TYPE_ROCE_V2, 2);
    const vb_port *port = discover();
    CHECK(!port->problem);
    CHECK_STR(port->gids->interface, "net0");
    CHECK_STR(port->methods, "udcm,oob");
}

TEST(an_address_is_found_under_an_alias_at_the_end_of_a_long_table)
{
    add_link("net0", 2, NULL, 0);
    add_address("net0:1", "::ffff:10.0.0.1");
    for (uint32_t index = 0; index < 150; index++)
        add_gid(index, "fd00::1", IBV_GID_TYPE_ROCE_V2, 100 + index);
    add_gid(200, "::ffff:10.0.0.1", IBV_GID_TYPE_ROCE_V2, 2);
    add_gid(201, "::ffff:10.0.0.1", IBV_GID_TYPE_ROCE_V1, 2);
    const vb_address *address = discover()->addresses;
    CHECK_EQ(address->gid->index, 200);
    CHECK_STR(address->interface, "net0");
    CHECK(vb_host_find_address(world.host, address->sockaddr, NULL) == address);
    CHECK(!vb_host_find_address(world.host, address->sockaddr, address));
}

TEST(ipoib_is_matched_by_guid_and_takes_the_full_members_pkey)
{
    world.port.link_layer = IBV_LINK_LAYER_INFINIBAND;
    world.port.pkey_tbl_len = 4;
    memcpy(world.pkeys, (uint16_t[]){0xffff, 0x0005, 0, 0x8005}, sizeof world.pkeys);
    add_gid(0, "fec0::a1", IBV_GID_TYPE_IB, 0);
    add_gid(1, "fec0::", IBV_GID_TYPE_IB, 0);
    add_link("ibbond", 2, "fe80::a1", 0x8005);
    add_address("ibbond", "::ffff:10.0.0.1");
    add_link("ibother", 3, "fe80::a2", 0xffff);
    add_address("ibother", "::ffff:10.0.1.1");
    add_link("ibbarred", 4, "fe80::a1", 0x8006);
    add_address("ibbarred", "::ffff:10.0.2.1");
    const vb_port *port = discover();
    CHECK_EQ(port->guid, 0xa1);
    CHECK(!port->gids->next);
    CHECK_STR(port->addresses->interface, "ibbond");
    CHECK_EQ(port->addresses->pkey_index, 3);
    CHECK(!port->addresses->next);
}

TEST(a_link_without_a_subnet_manager_names_the_cure)
{
    world.port = (struct ibv_port_attr){IBV_PORT_INIT, .link_layer = IBV_LINK_LAYER_INFINIBAND};
    add_gid(0, "fe80::a1", IBV_GID_TYPE_IB, 0);
    const vb_port *port = discover();
    CHECK_STR(port->problem_id, "no-subnet-manager");
    CHECK_CONTAINS(port->problem, "opensm");
    CHECK_STR(port->methods, "");
}

TEST(iwarp_without_rdma_cm_cannot_be_used)
{
    world.device.transport_type = IBV_TRANSPORT_IWARP;
    add_gid(0, "200:0:1::", IBV_GID_TYPE_IB, 0);
    CHECK_CONTAINS(discover()->problem, "modprobe rdma_ucm");
}

TEST(a_card_that_is_barred_is_listed_but_a_lack_of_descriptors_is_an_error)
{
    const vb_host *host;
    world.open_errno = EMFILE;
    CHECK_EQ(vb_discover(&host), VB_ELIMIT);
    CHECK(!host);
    world.open_errno = EACCES;
    CHECK(!discover());
    CHECK_STR(world.host->devices->problem_id, "permission");
}
