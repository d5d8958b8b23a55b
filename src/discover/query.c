#include "discover/query.h"

#include "base/error.h"
#include "discover/channels.h"

#include <poll.h>

enum {
    FIRST_WAIT_MS = 10
};

int vbi_query_begin(struct vbi_query *query, int space)
{
    *query = (struct vbi_query){.channel = vbi_create_event_channel()};
    if (!query->channel || rdma_create_id(query->channel, &query->id, NULL, space) != 0)
        return vbi_fail_errno(errno, "cannot use rdma_cm");
    return 0;
}

static int fail_step(const struct vbi_query *query, int err)
{
    if (err == ETIMEDOUT)
        return vbi_fail(VB_ETIMEDOUT, "timeout", "%s",
                        query->has_address ? "the subnet manager does not answer"
                                           : "nobody answers at that address");
    if (err == ENOMEM || err == EMFILE || err == EACCES || err == EPERM || err == EAFNOSUPPORT)
        return vbi_fail_errno(err, "cannot ask rdma_cm for a route");
    return vbi_fail(VB_EUNREACH, "no-route", "%s (%s)",
                    query->has_address ? "there is no path to it" : "no RDMA port leads there",
                    VBI_STRERROR(err));
}

static int left_ms(const struct vbi_query *query)
{
    int left = vbi_ms_until(query->deadline);
    return VBI_MAX(left, 1);
}

/*
 * If a neighbour answers before the kernel has queued the request, the kernel only notices at the
 * request's timeout. So ask several times, with timeouts that start short.
 */
static int ask_address(struct vbi_query *query)
{
    int left = left_ms(query);
    query->wait_ms = VBI_MIN(VBI_MAX(2 * query->wait_ms, FIRST_WAIT_MS), left);
    if (rdma_resolve_addr(query->id, NULL, (struct sockaddr *)&query->destination, query->wait_ms))
        return fail_step(query, errno);
    return VB_EAGAIN;
}

int vbi_query_start(struct vbi_query *query, const struct vbi_question *question, int64_t deadline)
{
    VBI_TRY(vbi_query_begin(query, RDMA_PS_TCP));
    query->destination = question->destination;
    query->deadline = deadline;
    uint8_t tos = question->traffic_class;
    if (question->traffic_class >= 0 &&
        rdma_set_option(query->id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos, sizeof tos))
        return vbi_fail_errno(errno, "rdma_cm does not take the traffic class");
    if (question->source.ss_family &&
        rdma_bind_addr(query->id, (struct sockaddr *)&question->source) != 0)
        return vbi_fail_errno(errno, "rdma_cm cannot bind the local address");
    return ask_address(query);
}

int vbi_query_advance(struct vbi_query *query)
{
    struct rdma_cm_event *event;
    bool has_time = vbi_now() < query->deadline;
    if (rdma_get_cm_event(query->channel, &event) != 0) {
        int err = errno == EAGAIN ? ETIMEDOUT : errno;
        return err == ETIMEDOUT && has_time ? VB_EAGAIN : fail_step(query, err);
    }
    enum rdma_cm_event_type type = event->event;
    int err = event->status < 0 ? -event->status : EHOSTUNREACH;
    rdma_ack_cm_event(event);
    if (type == RDMA_CM_EVENT_ROUTE_RESOLVED)
        return 0;
    if (type == RDMA_CM_EVENT_ADDR_ERROR && err == ETIMEDOUT && has_time)
        return ask_address(query);
    if (type != RDMA_CM_EVENT_ADDR_RESOLVED)
        return fail_step(query, err);
    query->has_address = true;
    return rdma_resolve_route(query->id, left_ms(query)) ? fail_step(query, errno) : VB_EAGAIN;
}

int vbi_query_route(struct vbi_query *query, const struct vbi_question *question, int64_t deadline)
{
    int rc = vbi_query_start(query, question, deadline);
    while (rc == VB_EAGAIN) {
        vbi_await_fd(query->channel->fd, POLLIN, deadline);
        rc = vbi_query_advance(query);
    }
    return rc;
}

void vbi_query_end(struct vbi_query *query)
{
    if (query->id)
        rdma_destroy_id(query->id);
    if (query->channel)
        vbi_destroy_event_channel(query->channel);
    *query = (struct vbi_query){0};
}
