#include "cm/multicast.h"

#include "base/hash.h"
#include "cm/events.h"
#include "cm/ids.h"
#include "cm/query.h"
#include "model/faults.h"
#include "model/joins.h"
#include "model/process.h"

#include <stdlib.h>

enum {
    MULTICAST_QPN = 0xffffff,
    LINK_LOCAL_SCOPE = 0x12,
    SIGNATURE_V4 = 0x40,
    SIGNATURE_V6 = 0x60,
    SIGNATURE_ASSIGNED = 0xa0, /* by the subnet administrator */
    SIGNATURE_IPOIB = 0x1b,
    SIGNATURE_RDMA_CM = 0x01,
};

static LIST_HEAD(, cm_join) joins;

static bool is_assigned_mgid(struct model_ip ip)
{
    return ip.bytes[0] == 0xff && ip.bytes[1] >> 4 == 1 && ip.bytes[2] == SIGNATURE_ASSIGNED &&
           ip.bytes[3] == SIGNATURE_IPOIB;
}

static union ibv_gid infiniband_mgid(const struct cm_id *id, const struct cm_address *group,
                                     uint32_t handle)
{
    bool v4 = group->family == AF_INET;
    union ibv_gid mgid = model_ip_to_gid(group->ip);
    uint8_t head[] = {0xff,
                      LINK_LOCAL_SCOPE,
                      v4 ? SIGNATURE_V4 : SIGNATURE_V6,
                      id->port_space == RDMA_PS_UDP ? SIGNATURE_RDMA_CM : SIGNATURE_IPOIB,
                      id->local.pkey >> 8,
                      id->local.pkey};
    if (model_ip_is_any(group->ip)) {
        head[2] = SIGNATURE_ASSIGNED;
        head[3] = SIGNATURE_IPOIB;
        mgid.global.interface_id = hash_mix((uint64_t)model_self << 32 | handle);
    } else if (group->family == AF_IB || is_assigned_mgid(group->ip)) {
        return mgid;
    } else if (v4) { /* only the low 28 bits count */
        mgid.raw[10] = mgid.raw[11] = 0;
        mgid.raw[12] &= 0x0f;
    }
    memcpy(mgid.raw, head, sizeof head);
    return mgid;
}

static int find_mgid(const struct cm_id *id, const struct cm_address *group, uint32_t handle,
                     union ibv_gid *mgid)
{
    enum model_link link = cm_port(&id->local)->link;
    if (link == MODEL_IWARP)
        return cm_refuse(ENOSYS, "iWARP has no multicast");
    if (link == MODEL_IB) {
        *mgid = infiniband_mgid(id, group, handle);
        return 0;
    }
    if (model_ip_is_any(group->ip) || group->family == AF_IB)
        return cm_refuse(EINVAL, "on RoCE a group needs an IP address");
    if (id->path.gid_type == IBV_GID_TYPE_ROCE_V2 && group->family != AF_INET)
        return cm_refuse(EOPNOTSUPP, "RoCE v2 joins only IPv4 groups");
    *mgid = model_ip_to_gid(group->ip);
    if (id->path.gid_type == IBV_GID_TYPE_ROCE_V1 && group->family == AF_INET)
        memcpy(mgid->raw, (uint8_t[]){0xff, 0x0e}, 2);
    return 0;
}

static struct rdma_ucm_ud_param *raise_for(struct cm_join *join, int error)
{
    struct cm_event *event =
        cm_raise(join->id, error ? CM_EVENT_MULTICAST_ERROR : CM_EVENT_MULTICAST_JOIN, -error);
    event->join = join;
    event->report.uid = join->uid;
    event->report.id = join->handle;
    return &event->report.param.ud;
}

static int ask_subnet_manager(struct cm_join *join, const union ibv_gid *mgid, bool send_only)
{
    const struct model_port *port = cm_port(&join->id->local);
    if (!model_ip_is_multicast(model_gid_to_ip(mgid)))
        return cm_refuse(EINVAL, "%s is not a multicast GID", MODEL_IP_TEXT(model_gid_to_ip(mgid)));
    if (!model_port_is_up(port))
        return cm_refuse(ETIMEDOUT, "%s is down", MODEL_PORT_TEXT(port));
    if (!send_only && (join->join_index = model_group_join(port, mgid)) < 0)
        return cm_refuse(ENOMEM, "the fabric holds at most %d memberships", MODEL_MAX_JOINS);
    join->is_live = true;
    return 0;
}

int cm_join_group(struct cm_id *id, const struct cm_address *group, bool send_only, uint64_t uid,
                  uint32_t *handle)
{
    static uint32_t next_handle;
    const struct model_port *port = cm_port(&id->local);
    union ibv_gid mgid = {0};
    if (id->state != CM_BOUND && id->state != CM_ADDR_RESOLVED)
        return cm_refuse_state(id, "bound, or fresh from rdma_resolve_addr");
    if (!port || !cm_is_datagram(id))
        return cm_refuse(EINVAL, "the id must be one for datagrams, and bound to a device");
    int error = find_mgid(id, group, next_handle, &mgid);
    struct cm_join *join = error ? NULL : malloc(sizeof *join);
    if (!join)
        return error ? error : ENOMEM;
    *join = (struct cm_join){.id = id,
                             .uid = uid,
                             .handle = next_handle++,
                             .port_transitions = model_port_transitions(port),
                             .join_index = -1};
    LIST_INSERT_HEAD(&joins, join, in_all);
    *handle = join->handle;

    bool is_ib = port->link == MODEL_IB;
    struct rdma_ucm_ud_param *param =
        raise_for(join, is_ib ? ask_subnet_manager(join, &mgid, send_only) : 0);
    cm_address_vector(id, &mgid, is_ib ? model_group_lid(&mgid) : 0, &param->ah_attr);
    param->qp_num = MULTICAST_QPN;
    param->qkey = cm_qkey(id->port_space);
    return 0;
}

static void end_membership(struct cm_join *join)
{
    if (join->join_index >= 0)
        model_group_leave(join->join_index);
    join->join_index = -1;
    join->is_live = false;
}

static void leave(struct cm_join *join)
{
    end_membership(join);
    cm_drop_events(join->id, join, NULL);
    LIST_REMOVE(join, in_all);
    free(join);
}

int cm_leave_group(uint32_t handle, uint32_t *events_reported)
{
    for (struct cm_join *join = LIST_FIRST(&joins); join; join = LIST_NEXT(join, in_all))
        if (join->handle == handle) {
            *events_reported = join->events_reported;
            leave(join);
            return 0;
        }
    return ENOENT;
}

void cm_leave_groups(struct cm_id *id)
{
    for (struct cm_join *join = LIST_FIRST(&joins), *next; join; join = next) {
        next = LIST_NEXT(join, in_all);
        if (join->id == id)
            leave(join);
    }
}

void cm_review_groups(void)
{
    for (struct cm_join *join = LIST_FIRST(&joins); join; join = LIST_NEXT(join, in_all)) {
        const struct model_port *port = cm_port(&join->id->local);
        if (!join->is_live || join->port_transitions == model_port_transitions(port))
            continue;
        end_membership(join);
        model_explain("rdma_cm: MULTICAST_ERROR: %s went down and lost its groups; join again",
                      MODEL_PORT_TEXT(port));
        raise_for(join, ENETRESET);
    }
}

void cm_groups_after_fork(void)
{
    for (struct cm_join *join = LIST_FIRST(&joins), *next; join; join = next) {
        next = LIST_NEXT(join, in_all);
        free(join);
    }
    LIST_INIT(&joins);
}
