/* Querying a device and its ports. */
#include "model/explain.h"
#include "queues/qp.h"
#include "verbs/entry.h"
#include "verbs/ops.h"

#include <endian.h>
#include <string.h>

#undef ibv_query_port

enum {
    SPEED_NDR = 128,
    /* Of active_speed_ex, which the caller's header may have though ours does not. */
    SPEED_EX_OFFSET = offsetof(struct ibv_port_attr, port_cap_flags2) + 4,
    PHYSICAL_POLLING = 2,
    PHYSICAL_LINK_UP = 5,
    SUBNET_TIMEOUT = 18,
    ACK_DELAY = 15,
    /* In libibverbs' private enum ibv_gid_type_sysfs. */
    SYSFS_TYPE_IB_OR_ROCE_V1 = 0,
    SYSFS_TYPE_ROCE_V2 = 1
};

int ibv_query_gid_type(struct ibv_context *context, uint8_t number, unsigned index, int *type);

static unsigned capability_flags(const struct model_device *device)
{
    unsigned flags =
        IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_MEM_MGT_EXTENSIONS;
    if (!(device->without & MODEL_WINDOWS))
        flags |= IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B;
    if (!device->is_iwarp)
        flags |= IBV_DEVICE_BAD_PKEY_CNTR | IBV_DEVICE_BAD_QKEY_CNTR | IBV_DEVICE_RC_RNR_NAK_GEN |
                 IBV_DEVICE_UD_AV_PORT_ENFORCE;
    return flags | (device->without & MODEL_XRC ? 0 : IBV_DEVICE_XRC);
}

MODEL_EXPORT int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
    const struct model_device *device = context_of(context)->device;
    bool has_srq = !(device->without & MODEL_SRQ);
    int attachments = device->without & MODEL_MULTICAST ? 0 : MAX_ATTACHMENTS - 1 - FIRST_RECORD;
    int error = ADMIT(ibv_query_device, context);
    if (error)
        return error;
    *attr = (struct ibv_device_attr){
        .fw_ver = MODEL_FIRMWARE,
        .node_guid = htobe64(device->node_guid),
        .sys_image_guid = htobe64(device->node_guid),
        .max_mr_size = device->max_mr_size,
        .page_size_cap = ~0xfffULL,
        .vendor_id = MODEL_VENDOR_ID,
        .max_qp = quota_limit(device, KIND_QP),
        .max_qp_wr = MAX_WR,
        .device_cap_flags = capability_flags(device),
        .max_sge = MAX_SGE,
        .max_sge_rd = device->is_iwarp ? 1 : MAX_SGE,
        .max_cq = quota_limit(device, KIND_CQ),
        .max_cqe = MAX_CQE,
        .max_mr = quota_limit(device, KIND_MR),
        .max_pd = quota_limit(device, KIND_PD),
        .max_qp_rd_atom = max_rd_atomic(),
        .max_res_rd_atom = max_rd_atomic() * quota_limit(device, KIND_QP),
        .max_qp_init_rd_atom = max_rd_atomic(),
        .atomic_cap = device->without & MODEL_ATOMICS ? IBV_ATOMIC_NONE : IBV_ATOMIC_HCA,
        .max_mw = quota_limit(device, KIND_MW),
        .max_mcast_grp = attachments,
        .max_mcast_qp_attach = attachments,
        .max_total_mcast_qp_attach = attachments,
        .max_ah = quota_limit(device, KIND_AH),
        .max_srq = quota_limit(device, KIND_SRQ),
        .max_srq_wr = has_srq ? MAX_WR : 0,
        .max_srq_sge = has_srq ? MAX_SGE : 0,
        .max_pkeys = model_device_port(device, 1)->pkey_count,
        .local_ca_ack_delay = ACK_DELAY,
        .phys_port_cnt = device->ports.count,
    };
    return 0;
}

/* The caller's structure may be from an older or a newer header. */
static void copy_out(void *to, size_t size, const void *from, size_t known_size)
{
    memset(to, 0, size);
    memcpy(to, from, min_u64(size, known_size));
}

int op_query_device_ex(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
                       struct ibv_device_attr_ex *attr, size_t size)
{
    (void)input;
    struct ibv_device_attr_ex all = {0};
    int error = ibv_query_device(context, &all.orig_attr);
    all.device_cap_flags_ex = all.orig_attr.device_cap_flags;
    all.phys_port_cnt_ex = all.orig_attr.phys_port_cnt;
    copy_out(attr, size, &all, sizeof(all));
    return error;
}

static int find_port(enum model_call call, const char *name, struct ibv_context *context,
                     unsigned number, const struct model_port **port)
{
    const struct model_device *device = context_of(context)->device;
    int error = verb_admit(call, name, context);
    *port = model_device_port(device, number);
    if (error || *port)
        return error;
    model_refuse(EINVAL, "%s: %s has no port %u; ports count from 1", name, device->name, number);
    return EINVAL;
}

#define FIND_PORT(call, context, number, port) \
    find_port(MODEL_CALL_##call, #call, context, number, port)

int op_query_port(struct ibv_context *context, uint8_t number, struct ibv_port_attr *attr,
                  size_t size)
{
    const struct model_port *port;
    int error = FIND_PORT(ibv_query_port, context, number, &port);
    if (error)
        return error;
    bool is_ib = port->link == MODEL_IB, is_up = model_port_is_up(port);
    bool awaits_manager = !is_up && port->lacks_manager;
    struct model_rate rate = model_port_rate(port);
    struct ibv_port_attr all = {
        .state = is_up ? IBV_PORT_ACTIVE : (awaits_manager ? IBV_PORT_INIT : IBV_PORT_DOWN),
        .max_mtu = IBV_MTU_4096,
        .active_mtu = port->mtu,
        .gid_tbl_len = port->gids.count,
        .port_cap_flags = model_port_capabilities(port),
        .max_msg_sz = MAX_MESSAGE_BYTES,
        .bad_pkey_cntr = shared->ports[port->index].bad_pkeys,
        .qkey_viol_cntr = shared->ports[port->index].bad_qkeys,
        .pkey_tbl_len = port->pkey_count,
        .lid = awaits_manager ? 0 : port->lid,
        .sm_lid = is_ib && !awaits_manager ? MODEL_SM_LID : 0,
        .lmc = awaits_manager ? 0 : port->lmc,
        .max_vl_num = 1,
        .subnet_timeout = is_ib ? SUBNET_TIMEOUT : 0,
        .active_width = rate.width,
        .active_speed = min_u64(rate.speed, SPEED_NDR), /* as the kernel does */
        .phys_state = is_up || awaits_manager ? PHYSICAL_LINK_UP : PHYSICAL_POLLING,
        .link_layer = is_ib ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET,
        .flags = port->link == MODEL_ROCE ? IBV_QPF_GRH_REQUIRED : 0,
    };
    copy_out(attr, size, &all, sizeof(all));
    uint32_t speed_ex = rate.speed;
    if (size >= SPEED_EX_OFFSET + sizeof speed_ex)
        memcpy((char *)attr + SPEED_EX_OFFSET, &speed_ex, sizeof speed_ex);
    return 0;
}

MODEL_EXPORT int ibv_query_port(struct ibv_context *context, uint8_t number,
                                struct _compat_ibv_port_attr *attr)
{
    return op_query_port(context, number, (struct ibv_port_attr *)attr,
                         offsetof(struct ibv_port_attr, port_cap_flags2));
}

int ibv_query_port_speed(struct ibv_context *context, uint32_t number, uint64_t *speed);

MODEL_EXPORT int ibv_query_port_speed(struct ibv_context *context, uint32_t number, uint64_t *speed)
{
    const struct model_port *port;
    int error = FIND_PORT(ibv_query_port, context, number, &port);
    if (!error)
        *speed = model_port_rate(port).mbps / 100; /* in units of 100 Mb/s */
    return error;
}

static int describe_gid(const struct model_port *port, uint32_t index, struct ibv_gid_entry *entry)
{
    const struct model_gid *gid = model_port_gid(port, index);
    *entry = (struct ibv_gid_entry){0};
    if (gid)
        *entry = (struct ibv_gid_entry){gid->gid, index, port->number, gid->type, gid->ifindex};
    return gid ? 0 : ENODATA;
}

static int query_gid(struct ibv_context *context, uint32_t number, uint32_t index,
                     struct ibv_gid_entry *entry)
{
    const struct model_port *port;
    int error = FIND_PORT(ibv_query_gid, context, number, &port);
    if (error ||
        (error = check_limit("ibv_query_gid", "the index", index, 0, port->gids.count - 1)))
        return error;
    return describe_gid(port, index, entry);
}

MODEL_EXPORT int ibv_query_gid(struct ibv_context *context, uint8_t number, int index,
                               union ibv_gid *gid)
{
    struct ibv_gid_entry entry = {0};
    int error = query_gid(context, number, index, &entry);
    *gid = entry.gid;
    return error && error != ENODATA ? -1 : 0;
}

MODEL_EXPORT int ibv_query_gid_type(struct ibv_context *context, uint8_t number, unsigned index,
                                    int *type)
{
    struct ibv_gid_entry entry = {0};
    int error = query_gid(context, number, index, &entry);
    *type = entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? SYSFS_TYPE_ROCE_V2 : SYSFS_TYPE_IB_OR_ROCE_V1;
    return error && error != ENODATA ? -1 : 0;
}

MODEL_EXPORT int _ibv_query_gid_ex(struct ibv_context *context, uint32_t number, uint32_t index,
                                   struct ibv_gid_entry *entry, uint32_t flags, size_t size)
{
    struct ibv_gid_entry found;
    int error = check_limit("ibv_query_gid_ex", "flags", flags, 0, 0);
    if (error || (error = query_gid(context, number, index, &found)))
        return errno = error;
    copy_out(entry, size, &found, sizeof(found));
    return 0;
}

MODEL_EXPORT ssize_t _ibv_query_gid_table(struct ibv_context *context,
                                          struct ibv_gid_entry *entries, size_t room,
                                          uint32_t flags, size_t size)
{
    int error = ADMIT(ibv_query_gid, context);
    if (error || (error = check_limit("ibv_query_gid_table", "flags", flags, 0, 0)))
        return -error;
    size_t count = 0;
    MODEL_EACH (port, model_topology()->ports, context_of(context)->device->ports) {
        for (uint32_t index = 0; index < port->gids.count; index++) {
            struct ibv_gid_entry entry;
            if (describe_gid(port, index, &entry))
                continue;
            if (count == room)
                return -model_refuse(EINVAL, "ibv_query_gid_table: there are more than %zu GIDs",
                                     room);
            copy_out((char *)entries + count++ * size, size, &entry, sizeof(entry));
        }
    }
    return count;
}

MODEL_EXPORT int ibv_query_pkey(struct ibv_context *context, uint8_t number, int index,
                                __be16 *pkey)
{
    const struct model_port *port;
    if (FIND_PORT(ibv_query_pkey, context, number, &port) ||
        check_limit("ibv_query_pkey", "the index", index, 0, port->pkey_count - 1))
        return -1;
    *pkey = htobe16(port->pkeys[index]);
    return 0;
}

MODEL_EXPORT int ibv_get_pkey_index(struct ibv_context *context, uint8_t number, __be16 pkey)
{
    const struct model_port *port;
    if (FIND_PORT(ibv_query_pkey, context, number, &port))
        return -1;
    for (int index = 0; index < port->pkey_count; index++)
        if (port->pkeys[index] == be16toh(pkey))
            return index;
    errno = ENOENT;
    return -1;
}
