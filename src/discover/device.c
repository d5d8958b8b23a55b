/* Querying one card and its ports. */
#include "discover/channels.h"
#include "discover/snapshot.h"
#include "discover/ud_trial.h"

#include <endian.h>

enum {
    SPEED_NDR = 128,
    GIDS_USUAL = 64,
    GIDS_MOST = UINT16_MAX / sizeof(struct ibv_gid_entry), /* what one system call can return */
    /* Each entry of a P_Key table costs a command of the firmware. Cards have 128 or fewer. */
    PKEYS_MOST = 1024,
    PKEYS_WHILE_DOWN = 16, /* The subnet manager fills the table as it brings the port up. */
};

struct reader {
    struct vbi_snapshot *snapshot;
    vb_device *device;
    struct ibv_context *context;
    struct ibv_device_attr attr;
    struct ibv_gid_entry *gids;
    size_t gid_count;
    const char *call; /* the last one made, to explain a failure */
};

/*
 * The kernel reports any faster lane as NDR in active_speed. Only new releases of libibverbs have
 * active_speed_ex, but sysfs has the true rate in any case, such as "800 Gb/sec (4X XDR)".
 */
static uint32_t extended_speed_mbps(const struct ibv_context *context, uint8_t number)
{
    char line[64];
    if (!vbi_read_line(line, sizeof line, "%s/ports/%u/rate", context->device->ibdev_path, number))
        return 0;
    unsigned long gbps = strtoul(line, NULL, 10);
    return gbps <= UINT32_MAX / 1000 ? gbps * 1000 : 0;
}

static uint32_t speed_mbps(const struct ibv_context *context, uint8_t number,
                           const struct ibv_port_attr *attr)
{
    /* Both fields have one bit set. */
    static const uint32_t lane_mbps[] = {2500, 5000, 10000, 10000, 14000, 25000, 50000, 100000};
    static const uint32_t lanes[8] = {1, 4, 8, 12, 2};
    if (!attr->active_speed || !attr->active_width)
        return 0;
    uint32_t mbps =
        lane_mbps[__builtin_ctz(attr->active_speed)] * lanes[__builtin_ctz(attr->active_width)];
    uint32_t extended = attr->active_speed == SPEED_NDR ? extended_speed_mbps(context, number) : 0;
    return VBI_MAX(mbps, extended);
}

static uint32_t link_of(const struct ibv_context *context, const struct ibv_port_attr *attr)
{
    if (context->device->transport_type == IBV_TRANSPORT_IWARP)
        return VB_LINK_IWARP;
    return attr->link_layer == IBV_LINK_LAYER_ETHERNET ? VB_LINK_ROCE : VB_LINK_IB;
}

static uint32_t capabilities_of(const struct ibv_device_attr *attr, uint32_t link)
{
    uint32_t can = (attr->max_srq > 0 ? VB_CAN_SRQ : 0) |
                   (attr->atomic_cap != IBV_ATOMIC_NONE ? VB_CAN_ATOMICS : 0);
    if (link == VB_LINK_IWARP)
        return can;
    return can | VB_CAN_UD | (attr->max_mcast_grp > 0 ? VB_CAN_MULTICAST : 0) |
           (attr->device_cap_flags & IBV_DEVICE_XRC && can & VB_CAN_SRQ ? VB_CAN_XRC : 0);
}

static const char *state_name(enum ibv_port_state state)
{
    static const char *const names[] = {
        [IBV_PORT_INIT] = "init", [IBV_PORT_ARMED] = "armed", [IBV_PORT_ACTIVE] = "active"};
    return state < VBI_COUNT(names) && names[state] ? names[state] : "down";
}

static void add_pkey(struct reader *reader, vb_port *port, uint16_t value, uint16_t index)
{
    vb_pkey pkey = {.value = value, .index = index};
    if (value & VBI_PKEY_BASE)
        vbi_chain(&port->pkeys, vbi_arena_copy(&reader->snapshot->arena, &pkey, sizeof pkey));
}

static bool copy_pkeys(struct reader *reader, vb_port *port)
{
    const vb_host *unchanged = reader->snapshot->unchanged;
    const vb_port *old = unchanged ? vbi_find_port(unchanged, reader->context, port->number) : NULL;
    if (!old || !old->is_active || !port->is_active)
        return false;
    port->pkey = old->pkey;
    VBI_WALK (pkey, old->pkeys)
        add_pkey(reader, port, pkey->value, pkey->index);
    return true;
}

/* Without its default partition, a port would only seem to work. Returns 0 or an errno value. */
static int read_pkeys(struct reader *reader, vb_port *port, unsigned table_len)
{
    if (copy_pkeys(reader, port))
        return 0;
    unsigned count = VBI_MIN(table_len, port->is_active ? PKEYS_MOST : PKEYS_WHILE_DOWN);
    for (unsigned index = 0; index < count; index++) {
        __be16 raw;
        if (ibv_query_pkey(reader->context, port->number, (int)index, &raw) != 0)
            return index ? 0 : errno;
        if (index == 0)
            port->pkey = be16toh(raw);
        add_pkey(reader, port, be16toh(raw), index);
    }
    return 0;
}

static uint64_t eui64(const uint8_t mac[6])
{
    uint8_t bytes[] = {mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]};
    uint64_t value;
    memcpy(&value, bytes, sizeof value);
    return be64toh(value);
}

/* Only InfiniBand has port GUIDs. Elsewhere the MAC address makes one, as in the default GID. */
static uint64_t port_guid(const vb_port *port)
{
    const vb_gid *gid = port->gids;
    if (!gid || (port->foreign_gids && port->foreign_gids->index < gid->index))
        gid = port->foreign_gids;
    if (port->device->guid && (!gid || gid->index != 0))
        return port->device->guid + port->number - 1;
    if (!gid)
        return 0;
    return port->link == VB_LINK_IWARP ? eui64(gid->raw) : vbi_gid_guid(gid->raw);
}

/* These return 0 or an errno value. */

static int read_port(struct reader *reader, uint8_t number)
{
    struct ibv_port_attr attr;
    reader->call = "ibv_query_port";
    int err = ibv_query_port(reader->context, number, &attr);
    if (err)
        return err;
    vb_port *port = vbi_arena_alloc(&reader->snapshot->arena, sizeof *port);
    if (!port)
        return ENOMEM;

    uint32_t link = link_of(reader->context, &attr);
    *port = (vb_port){
        .device = reader->device,
        .number = number,
        .link = link,
        .state = state_name(attr.state),
        .is_active = attr.state == IBV_PORT_ACTIVE,
        .capabilities = capabilities_of(&reader->attr, link),
        .mtu = vbi_mtu_bytes(attr.active_mtu),
        .max_mtu = vbi_mtu_bytes(attr.max_mtu),
        .max_message = attr.max_msg_sz,
        .speed_mbps = speed_mbps(reader->context, number, &attr),
        .pkey = UINT16_MAX,
        .needs_grh = link == VB_LINK_ROCE || attr.flags & IBV_QPF_GRH_REQUIRED,
    };
    if (link == VB_LINK_IB) {
        port->lid = attr.lid;
        port->sm_lid = attr.sm_lid;
        if ((err = read_pkeys(reader, port, attr.pkey_tbl_len)))
            return err;
    }
    vbi_adopt_gids(reader->snapshot, port, reader->gids, reader->gid_count);
    port->guid = port_guid(port);
    /* Multicast needs UD, and a port without GIDs is not worth a trial. */
    if ((port->capabilities & (VB_CAN_UD | VB_CAN_MULTICAST)) == VB_CAN_UD && port->gids &&
        !vbi_card_has_ud(reader->context))
        port->capabilities &= ~VB_CAN_UD;
    vbi_explain_state(reader->snapshot, port, &attr);
    vbi_chain(&reader->device->ports, port);
    return 0;
}

static int read_gids(struct reader *reader, size_t room)
{
    free(reader->gids);
    reader->gids = calloc(room, sizeof *reader->gids);
    if (!reader->gids)
        return ENOMEM;
    reader->call = "ibv_query_gid_table";
    ssize_t count = ibv_query_gid_table(reader->context, reader->gids, room, 0);
    reader->gid_count = VBI_MAX(count, 0);
    return count < 0 ? (int)-count : 0;
}

static void copy_limits(vb_device *device, const struct ibv_device_attr *attr)
{
    device->vendor_id = attr->vendor_id;
    device->part_id = attr->vendor_part_id;
    device->max_region_bytes = attr->max_mr_size;
    device->max_queue_pairs = attr->max_qp;
    device->max_queue_depth = attr->max_qp_wr;
    device->max_completions = attr->max_cqe;
    device->max_scatter = attr->max_sge;
    device->max_reads_out = attr->max_qp_init_rd_atom;
    device->max_reads_in = attr->max_qp_rd_atom;
}

static int read_open_device(struct reader *reader)
{
    reader->call = "ibv_query_device";
    int err = ibv_query_device(reader->context, &reader->attr);
    if (err)
        return err;
    copy_limits(reader->device, &reader->attr);
    reader->device->firmware = vbi_arena_text(&reader->snapshot->arena, "%.*s",
                                              (int)sizeof reader->attr.fw_ver, reader->attr.fw_ver);
    err = read_gids(reader, GIDS_USUAL);
    if (err == EINVAL) /* too little room */
        err = read_gids(reader, GIDS_MOST);
    for (unsigned number = 1; !err && number <= reader->attr.phys_port_cnt; number++)
        err = read_port(reader, number);
    free(reader->gids);
    return err;
}

int vbi_read_device(struct vbi_snapshot *snapshot, struct ibv_device *verbs,
                    struct ibv_context *lent, vb_device *device)
{
    char line[16];
    if (vbi_read_line(line, sizeof line, "%s/device/numa_node", verbs->ibdev_path))
        device->numa_node = (int32_t)strtol(line, NULL, 10);
    if (verbs->transport_type != IBV_TRANSPORT_IB && verbs->transport_type != IBV_TRANSPORT_IWARP) {
        device->problem_id = "unsupported";
        device->problem = "it is not an InfiniBand, RoCE or iWARP card; use one of those";
        return 0;
    }

    struct reader reader = {snapshot, device, lent ? lent : vbi_open_device(verbs),
                            .call = "ibv_open_device"};
    int err = reader.context ? read_open_device(&reader) : vbi_open_errno(verbs->dev_name);
    if (reader.context && !lent)
        vbi_close_device(reader.context);
    /* A card in use that seemed to have gone would lose its connections. */
    if (err == EMFILE || err == ENFILE || (lent && (err == ENOMEM || err == EAGAIN)))
        return vbi_fail_errno(err, "cannot open %s", device->name);
    if (err) {
        device->ports = NULL;
        vbi_explain_device(snapshot, device, reader.call, err);
    }
    return 0;
}
