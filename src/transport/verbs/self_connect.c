#include "transport/verbs/self_connect.h"

#include "discover/channels.h"

#include <poll.h>

#define PATIENCE_NS (2000 * VBI_MS)

struct attempt {
    struct vbi_self_connection *connection;
    const struct vbi_device *device;
    uint64_t secret; /* Anyone may connect to the listener while it lasts. */
    int64_t deadline;
};

static int fail(const struct attempt *attempt, const char *why)
{
    return vbi_fail(VB_EUNREACH, "unreachable", "rdma_cm cannot connect %s to itself: %s",
                    attempt->device->name, why);
}

/* A queue pair is given by its number, which means another on another card. */
static bool is_on_card(const struct attempt *attempt, const struct rdma_cm_id *id)
{
    return id->verbs && !strcmp(ibv_get_device_name(id->verbs->device), attempt->device->name);
}

static struct rdma_conn_param terms(const struct attempt *attempt, uint32_t qp_number)
{
    return (struct rdma_conn_param){.private_data = &attempt->secret,
                                    .private_data_len = sizeof attempt->secret,
                                    .responder_resources = 1,
                                    .initiator_depth = 1,
                                    .qp_num = qp_number};
}

static bool is_ours(const struct attempt *attempt, const struct rdma_cm_event *request)
{
    const struct rdma_conn_param *given = &request->param.conn;
    return given->private_data_len >= sizeof attempt->secret &&
           !memcmp(given->private_data, &attempt->secret, sizeof attempt->secret) &&
           is_on_card(attempt, request->id);
}

/* Wait for an event of the @wanted type. A request that is ours becomes `accepted`. */
static int await_event(const struct attempt *attempt, struct rdma_event_channel *channel,
                       enum rdma_cm_event_type wanted)
{
    for (struct rdma_cm_event *event;;) {
        if (rdma_get_cm_event(channel, &event) != 0) {
            if (errno != EAGAIN || vbi_now() >= attempt->deadline)
                return fail(attempt, VBI_STRERROR(errno == EAGAIN ? ETIMEDOUT : errno));
            vbi_await_fd(channel->fd, POLLIN, attempt->deadline);
            continue;
        }
        enum rdma_cm_event_type type = event->event;
        struct rdma_cm_id *id = event->id;
        bool is_request = type == RDMA_CM_EVENT_CONNECT_REQUEST;
        bool is_stranger =
            is_request && (attempt->connection->accepted || !is_ours(attempt, event));
        rdma_ack_cm_event(event);
        if (is_stranger) {
            rdma_destroy_id(id);
            continue;
        }
        if (is_request)
            attempt->connection->accepted = id;
        return type == wanted ? 0 : fail(attempt, rdma_event_str(type));
    }
}

static int listen_and_resolve(const struct attempt *attempt, const struct sockaddr *address)
{
    struct vbi_query *listener = &attempt->connection->listener;
    struct vbi_question question = {.traffic_class = -1};
    size_t len =
        address->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
    memcpy(&question.source, address, len);
    VBI_TRY(vbi_query_begin(listener, RDMA_PS_TCP));
    if (rdma_bind_addr(listener->id, (struct sockaddr *)&question.source) ||
        rdma_listen(listener->id, 1))
        return fail(attempt, VBI_STRERROR(errno));
    memcpy(&question.destination, rdma_get_local_addr(listener->id), len);
    VBI_TRY(vbi_query_route(&attempt->connection->dialler, &question, attempt->deadline));
    return is_on_card(attempt, attempt->connection->dialler.id)
               ? 0
               : fail(attempt, "its address leads to another card");
}

int vbi_self_connect(struct vbi_self_connection *connection, const struct vbi_device *device,
                     const struct sockaddr *address, uint32_t sender, uint32_t receiver)
{
    const struct attempt attempt = {connection, device, vbi_random(), vbi_now() + PATIENCE_NS};
    struct rdma_conn_param request = terms(&attempt, sender), reply = terms(&attempt, receiver);
    VBI_TRY(listen_and_resolve(&attempt, address));
    if (rdma_connect(connection->dialler.id, &request))
        return fail(&attempt, VBI_STRERROR(errno));
    VBI_TRY(await_event(&attempt, connection->listener.channel, RDMA_CM_EVENT_CONNECT_REQUEST));
    if (rdma_accept(connection->accepted, &reply))
        return fail(&attempt, VBI_STRERROR(errno));
    VBI_TRY(await_event(&attempt, connection->listener.channel, RDMA_CM_EVENT_ESTABLISHED));
    rdma_destroy_id(connection->listener.id);
    connection->listener.id = NULL;
    return await_event(&attempt, connection->dialler.channel, RDMA_CM_EVENT_ESTABLISHED);
}

/* The listener goes first, since the kernel holds a dialler's id until its request is answered. */
void vbi_self_connection_end(struct vbi_self_connection *connection)
{
    if (connection->accepted)
        rdma_destroy_id(connection->accepted);
    connection->accepted = NULL;
    vbi_query_end(&connection->listener);
    vbi_query_end(&connection->dialler);
}
