#include "transport/verbs/cm_join.h"

#include "base/interrupt.h"

#include "discover/verbs.h"
#include "transport/verbs/qp.h"

#include <poll.h>

enum {
    KERNEL_ENOTSUPP = 524 /* an internal code that the RoCE join lets out */
};

void vbi_join_set_mgid(struct vbi_join *join, const uint8_t mgid[16])
{
    struct sockaddr_ib group = {.sib_family = AF_IB};
    memcpy(group.sib_addr.sib_raw, mgid, 16);
    memcpy(&join->group, &group, sizeof group);
}

static void leave(struct vbi_join *join)
{
    if (join->asked.ss_family)
        rdma_leave_multicast(join->cm.id, (struct sockaddr *)&join->asked);
    join->asked.ss_family = AF_UNSPEC;
}

int vbi_join_ask(struct vbi_join *join)
{
    leave(join);
    join->asked = join->group;
    struct rdma_cm_join_mc_attr_ex attr = {
        .comp_mask = RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS,
        .join_flags = join->is_send_only ? RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER
                                         : RDMA_MC_JOIN_FLAG_FULLMEMBER,
        .addr = (struct sockaddr *)&join->asked};
    if (rdma_join_multicast_ex(join->cm.id, &attr, NULL) == 0)
        return 0;
    join->asked.ss_family = AF_UNSPEC;
    if ((errno == EOPNOTSUPP || errno == KERNEL_ENOTSUPP) && join->group.ss_family == AF_INET6)
        return vbi_fail(VB_ENOTSUP, "no-multicast",
                        "%s cannot join %s: RoCE v2 has only IPv4 groups, such as 239.1.1.1",
                        join->device->name, join->name);
    return vbi_fail_errno(errno, "cannot join %s on %s:%u", join->name, join->device->name,
                          join->grant.path.port);
}

static enum vbi_join_news understand(struct vbi_join *join, const struct rdma_cm_event *event)
{
    switch (event->event) {
    case RDMA_CM_EVENT_MULTICAST_JOIN:
        vbi_path_from_vector(&join->grant.path, &event->param.ud.ah_attr);
        join->grant.qpn = event->param.ud.qp_num;
        join->grant.qkey = event->param.ud.qkey;
        return VBI_GRANT_GIVEN;
    case RDMA_CM_EVENT_MULTICAST_ERROR:
        vbi_set_error("multicast-join", "the network does not admit %s:%u to %s (%s); check %s",
                      join->device->name, join->grant.path.port, join->name,
                      VBI_STRERROR(-event->status),
                      join->is_send_only ? "that the subnet manager has send-only members"
                                         : "the subnet manager, and the group's partition");
        return VBI_GRANT_LAPSED;
    case RDMA_CM_EVENT_DEVICE_REMOVAL:
    case RDMA_CM_EVENT_ADDR_CHANGE:
        vbi_set_error("device-failed", "%s has gone, or its address has moved; join %s again",
                      join->device->name, join->name);
        return VBI_GRANT_VOID;
    default:
        return VBI_GRANT_AWAITED;
    }
}

enum vbi_join_news vbi_join_read(struct vbi_join *join)
{
    struct rdma_cm_event *event;
    if (rdma_get_cm_event(join->cm.channel, &event) != 0)
        return VBI_GRANT_AWAITED;
    enum vbi_join_news news = understand(join, event);
    rdma_ack_cm_event(event);
    return news;
}

static int bind_port(struct vbi_join *join)
{
    VBI_TRY(vbi_query_begin(&join->cm, join->is_ipoib ? RDMA_PS_IPOIB : RDMA_PS_UDP));
    join->fd = join->cm.channel->fd;
    if (join->local.ss_family == AF_IB)
        ((struct sockaddr_ib *)&join->local)->sib_sid = htobe64(RDMA_IB_IP_PS_UDP);
    if (rdma_bind_addr(join->cm.id, (struct sockaddr *)&join->local))
        return vbi_fail_errno(errno, "rdma_cm cannot bind an address of %s:%u", join->device->name,
                              join->grant.path.port);
    const struct rdma_cm_id *id = join->cm.id;
    if (!id->verbs || id->port_num != join->grant.path.port ||
        strcmp(ibv_get_device_name(id->verbs->device), join->device->name) != 0)
        return vbi_fail(VB_ENODEV, "no-address",
                        "rdma_cm binds the address of %s:%u to another port; name that one",
                        join->device->name, join->grant.path.port);
    return 0;
}

static int await_grant(struct vbi_join *join, int64_t deadline)
{
    enum vbi_join_news news;
    while ((news = vbi_join_read(join)) == VBI_GRANT_AWAITED)
        if (vbi_now() >= deadline || !vbi_await_fd_interruptibly(join->fd, POLLIN, deadline))
            return vbi_fail(VB_ETIMEDOUT, "timeout",
                            "the subnet manager did not answer %s:%u, which asked to join %s",
                            join->device->name, join->grant.path.port, join->name);
    return news == VBI_GRANT_GIVEN ? 0 : news == VBI_GRANT_LAPSED ? VB_EREFUSED : VB_ENODEV;
}

int vbi_join_open(struct vbi_join *join, int64_t deadline)
{
    VBI_TRY(bind_port(join));
    VBI_TRY(vbi_join_ask(join));
    return await_grant(join, deadline);
}

void vbi_join_close(struct vbi_join *join)
{
    leave(join);
    vbi_query_end(&join->cm);
}

int vbi_join_source_gid(const struct vbi_join *join, uint8_t gid[16])
{
    const struct vbi_path *path = &join->grant.path;
    union ibv_gid found;
    if (ibv_query_gid(vbi_verbs_device(join->device)->context, path->port, path->gid_index, &found))
        return vbi_fail_errno(errno, "cannot read the GID of %s:%u", join->device->name,
                              path->port);
    memcpy(gid, found.raw, sizeof found.raw);
    return 0;
}
