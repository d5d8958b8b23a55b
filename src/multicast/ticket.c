#include "multicast/ticket.h"

#include "base/error.h"
#include "discover/channels.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>

enum {
    KERNEL_ENOTSUPP = 524 /* an internal code that the RoCE join lets out */
};

static void leave(struct vbi_ticket *ticket)
{
    if (ticket->has_asked)
        rdma_leave_multicast(ticket->id, &ticket->asked.ip.any);
    ticket->has_asked = false;
}

int vbi_ticket_ask(struct vbi_ticket *ticket, const struct vbi_place *place)
{
    leave(ticket);
    ticket->asked = place->group;
    struct rdma_cm_join_mc_attr_ex attr = {
        .comp_mask = RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS,
        .join_flags = ticket->is_send_only ? RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER
                                           : RDMA_MC_JOIN_FLAG_FULLMEMBER,
        .addr = &ticket->asked.ip.any};
    ticket->has_asked = rdma_join_multicast_ex(ticket->id, &attr, NULL) == 0;
    if (ticket->has_asked)
        return 0;
    if ((errno == EOPNOTSUPP || errno == KERNEL_ENOTSUPP) && attr.addr->sa_family == AF_INET6)
        return vbi_fail(VB_ENOTSUP, "no-multicast",
                        "%s cannot join %s: RoCE v2 has only IPv4 groups, such as 239.1.1.1",
                        place->device->name, place->name);
    return vbi_fail_errno(errno, "cannot join %s on %s:%u", place->name, place->device->name,
                          place->port);
}

static enum vbi_ticket_news understand(const struct vbi_ticket *ticket,
                                       const struct vbi_place *place,
                                       const struct rdma_cm_event *event, struct vbi_grant *grant)
{
    char meaning[128];
    switch (event->event) {
    case RDMA_CM_EVENT_MULTICAST_JOIN:
        *grant = (struct vbi_grant){event->param.ud.ah_attr, event->param.ud.qp_num,
                                    event->param.ud.qkey};
        return VBI_TICKET_GRANTED;
    case RDMA_CM_EVENT_MULTICAST_ERROR:
        vbi_set_error("multicast-join", "the network does not admit %s:%u to %s (%s); check %s",
                      place->device->name, place->port, place->name,
                      strerror_r(-event->status, meaning, sizeof meaning),
                      ticket->is_send_only ? "that the subnet manager has send-only members"
                                           : "the subnet manager, and the group's partition");
        return VBI_TICKET_LAPSED;
    case RDMA_CM_EVENT_DEVICE_REMOVAL:
    case RDMA_CM_EVENT_ADDR_CHANGE:
        vbi_set_error("device-failed", "%s has gone, or its address has moved; join %s again",
                      place->device->name, place->name);
        return VBI_TICKET_VOID;
    default:
        return VBI_TICKET_SILENT;
    }
}

enum vbi_ticket_news vbi_ticket_read(struct vbi_ticket *ticket, const struct vbi_place *place,
                                     struct vbi_grant *grant)
{
    struct rdma_cm_event *event;
    if (rdma_get_cm_event(ticket->channel, &event) != 0)
        return VBI_TICKET_SILENT;
    enum vbi_ticket_news news = understand(ticket, place, event, grant);
    rdma_ack_cm_event(event);
    return news;
}

static int bind_port(struct vbi_ticket *ticket, struct vbi_place *place)
{
    ticket->channel = vbi_create_event_channel();
    if (!ticket->channel || fcntl(ticket->channel->fd, F_SETFL, O_NONBLOCK) ||
        rdma_create_id(ticket->channel, &ticket->id, NULL,
                       place->is_ipoib ? RDMA_PS_IPOIB : RDMA_PS_UDP))
        return vbi_fail_errno(errno, "cannot use rdma_cm");
    if (rdma_bind_addr(ticket->id, &place->local.ip.any))
        return vbi_fail_errno(errno, "rdma_cm cannot bind an address of %s:%u", place->device->name,
                              place->port);
    const struct rdma_cm_id *id = ticket->id;
    if (!id->verbs || id->port_num != place->port ||
        strcmp(ibv_get_device_name(id->verbs->device), place->device->name) != 0)
        return vbi_fail(VB_ENODEV, "no-address",
                        "rdma_cm binds the address of %s:%u to another port; name that one",
                        place->device->name, place->port);
    return 0;
}

static int await_grant(struct vbi_ticket *ticket, const struct vbi_place *place, int64_t deadline,
                       struct vbi_grant *grant)
{
    struct pollfd readable = {.fd = ticket->channel->fd, .events = POLLIN};
    enum vbi_ticket_news news;
    while ((news = vbi_ticket_read(ticket, place, grant)) == VBI_TICKET_SILENT) {
        if (vbi_now() >= deadline)
            return vbi_fail(VB_ETIMEDOUT, "timeout",
                            "the subnet manager did not answer %s:%u, which asked to join %s",
                            place->device->name, place->port, place->name);
        poll(&readable, 1, vbi_ms_until(deadline));
    }
    return news == VBI_TICKET_GRANTED ? 0 : news == VBI_TICKET_LAPSED ? VB_EREFUSED : VB_ENODEV;
}

int vbi_ticket_open(struct vbi_ticket *ticket, struct vbi_place *place, bool is_send_only,
                    int64_t deadline, struct vbi_grant *grant)
{
    *ticket = (struct vbi_ticket){.is_send_only = is_send_only};
    int rc = bind_port(ticket, place);
    if (rc == 0)
        rc = vbi_ticket_ask(ticket, place);
    if (rc == 0)
        rc = await_grant(ticket, place, deadline, grant);
    /* If the subnet manager chose the group, asking the same again would make another. */
    if (rc == 0 && place->is_infiniband)
        vbi_place_set_mgid(place, grant->ah.grh.dgid.raw);
    return rc;
}

void vbi_ticket_close(struct vbi_ticket *ticket)
{
    leave(ticket);
    if (ticket->id)
        rdma_destroy_id(ticket->id);
    if (ticket->channel)
        vbi_destroy_event_channel(ticket->channel);
    *ticket = (struct vbi_ticket){0};
}
