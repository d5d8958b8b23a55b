#include "discover/query.h"

#include "base/error.h"
#include "discover/channels.h"

#include <poll.h>

enum {
    FIRST_WAIT_MS = 10
};

/* Returns 0 or an errno value. */
static int await(struct vbi_query *query, enum rdma_cm_event_type expected, int64_t deadline)
{
    if (!vbi_await_fd(query->channel->fd, POLLIN, deadline))
        return ETIMEDOUT;
    struct rdma_cm_event *event;
    if (rdma_get_cm_event(query->channel, &event) != 0)
        return errno;
    int err = event->event == expected ? 0 : event->status < 0 ? -event->status : EHOSTUNREACH;
    rdma_ack_cm_event(event);
    return err;
}

static int fail_step(int err, const char *silence, const char *refusal)
{
    if (err == ETIMEDOUT)
        return vbi_fail(VB_ETIMEDOUT, "timeout", "%s", silence);
    if (err == ENOMEM || err == EMFILE || err == EACCES || err == EPERM || err == EAFNOSUPPORT)
        return vbi_fail_errno(err, "cannot ask rdma_cm for a route");
    return vbi_fail(VB_EUNREACH, "no-route", "%s (%s)", refusal, VBI_STRERROR(err));
}

static int patience_ms(int64_t deadline)
{
    int left_ms = vbi_ms_until(deadline);
    return VBI_MAX(left_ms, 1);
}

/*
 * If a neighbour answers before the kernel has queued the request, the kernel only notices at the
 * request's timeout. So ask several times, with timeouts that start short.
 */
static int resolve_address(struct vbi_query *query, struct sockaddr *destination, int64_t deadline)
{
    int err = ETIMEDOUT;
    int64_t left_ms = patience_ms(deadline);
    for (int64_t wait_ms = FIRST_WAIT_MS; err == ETIMEDOUT && left_ms > 0; wait_ms *= 2) {
        if (rdma_resolve_addr(query->id, NULL, destination, VBI_MIN(wait_ms, left_ms)) != 0)
            return errno;
        err = await(query, RDMA_CM_EVENT_ADDR_RESOLVED, deadline);
        left_ms = vbi_now() < deadline ? left_ms - wait_ms : 0;
    }
    return err;
}

int vbi_query_begin(struct vbi_query *query, int space)
{
    *query = (struct vbi_query){.channel = vbi_create_event_channel()};
    if (!query->channel || rdma_create_id(query->channel, &query->id, NULL, space) != 0)
        return vbi_fail_errno(errno, "cannot use rdma_cm");
    return 0;
}

int vbi_query_route(struct vbi_query *query, struct sockaddr *source, struct sockaddr *destination,
                    int64_t deadline)
{
    VBI_TRY(vbi_query_begin(query, RDMA_PS_TCP));
    if (source && rdma_bind_addr(query->id, source) != 0)
        return vbi_fail_errno(errno, "rdma_cm cannot bind the local address");

    int err = resolve_address(query, destination, deadline);
    if (err)
        return fail_step(err, "nobody answers at that address", "no RDMA port leads there");
    err = rdma_resolve_route(query->id, patience_ms(deadline)) != 0
              ? errno
              : await(query, RDMA_CM_EVENT_ROUTE_RESOLVED, deadline);
    if (err)
        return fail_step(err, "the subnet manager does not answer", "there is no path to it");
    return 0;
}

void vbi_query_end(struct vbi_query *query)
{
    if (query->id)
        rdma_destroy_id(query->id);
    if (query->channel)
        vbi_destroy_event_channel(query->channel);
    *query = (struct vbi_query){0};
}
