#include "cm_fixture.h"

#include <poll.h>
#include <string.h>

enum {
    MAX_IDS = 16384,
    MAX_CHANNELS = 64,
    WAIT_LIMIT_MS = 90000
};

static struct rdma_cm_id *ids[MAX_IDS];
static struct rdma_event_channel *channels[MAX_CHANNELS];
static unsigned id_count, channel_count;

static void release(struct rdma_cm_id **slot)
{
    if (*slot && (*slot)->qp)
        rdma_destroy_qp(*slot);
    if (*slot)
        OK(rdma_destroy_id(*slot));
    *slot = NULL;
}

void destroy_id(struct rdma_cm_id *id)
{
    for (unsigned i = 0; i < id_count; i++)
        if (ids[i] == id)
            release(&ids[i]);
}

TEARDOWN(destroy_ids_and_clear_faults)
{
    while (id_count)
        release(&ids[--id_count]);
    while (channel_count)
        rdma_destroy_event_channel(channels[--channel_count]);
    fault("clear");
}

struct rdma_event_channel *new_channel(void)
{
    struct rdma_event_channel *channel = rdma_create_event_channel();
    CHECK(channel);
    return channels[channel_count++] = channel;
}

struct rdma_cm_id *new_id_on(struct rdma_event_channel *channel, enum rdma_port_space space)
{
    OK(rdma_create_id(channel, &ids[id_count], NULL, space));
    return ids[id_count++];
}

struct rdma_cm_id *new_id(enum rdma_port_space space)
{
    return new_id_on(new_channel(), space);
}

static bool is_readable(const struct rdma_event_channel *channel, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = channel->fd, .events = POLLIN}, 1, timeout_ms) == 1;
}

bool has_event(const struct rdma_cm_id *id)
{
    return is_readable(id->channel, 0);
}

struct event next_event(struct rdma_event_channel *channel)
{
    struct rdma_cm_event *lent;
    CHECK(is_readable(channel, WAIT_LIMIT_MS));
    OK(rdma_get_cm_event(channel, &lent));
    struct event event = {.cm = *lent};
    if (lent->param.conn.private_data_len)
        memcpy(event.data, lent->param.conn.private_data, lent->param.conn.private_data_len);
    if (lent->event == RDMA_CM_EVENT_CONNECT_REQUEST)
        ids[id_count++] = lent->id;
    rdma_ack_cm_event(lent);
    return event;
}

struct event expect(const struct rdma_cm_id *id, enum rdma_cm_event_type type, int status)
{
    struct event event = next_event(id->channel);
    CHECK_STR(rdma_event_str(event.cm.event), rdma_event_str(type));
    CHECK_EQ(event.cm.status, status);
    return event;
}

struct rdma_cm_id *listener_at(struct sockaddr *address, enum rdma_port_space space)
{
    struct rdma_cm_id *id = new_id(space);
    OK(rdma_bind_addr(id, address));
    OK(rdma_listen(id, 0));
    return id;
}

struct rdma_cm_id *route_to(struct rdma_cm_id *id, struct sockaddr *address)
{
    OK(rdma_resolve_addr(id, NULL, address, 1000));
    expect(id, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
    OK(rdma_resolve_route(id, 1000));
    expect(id, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
    return id;
}

struct rdma_cm_id *connected_to(const char *address)
{
    struct rdma_cm_id *id = route_to(new_id(RDMA_PS_TCP), address_of(address, PORT));
    OK(rdma_connect(id, &(struct rdma_conn_param){0}));
    expect(id, RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
    OK(rdma_establish(id));
    return id;
}

void add_queue_pair(struct rdma_cm_id *id)
{
    struct ibv_qp_init_attr attributes = {.cap = {4, 4, 1, 1, 0}, .qp_type = id->qp_type};
    OK(rdma_create_qp(id, NULL, &attributes));
}

struct pair connect_pair(struct rdma_cm_id *listener, struct sockaddr *address)
{
    struct pair pair = {.client = route_to(new_id(listener->ps), address)};
    add_queue_pair(pair.client);
    OK(rdma_connect(pair.client, NULL));
    pair.server = expect(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0).cm.id;
    add_queue_pair(pair.server);
    OK(rdma_accept(pair.server, NULL));
    expect(pair.client, RDMA_CM_EVENT_ESTABLISHED, 0);
    expect(pair.server, RDMA_CM_EVENT_ESTABLISHED, 0);
    return pair;
}

ROLE(accept_all)
{
    struct rdma_cm_id *listener = listener_at(address_of(role_argument, PORT), RDMA_PS_TCP);
    peer_is_ready();
    for (;;) {
        struct event event = next_event(listener->channel);
        if (event.cm.event == RDMA_CM_EVENT_CONNECT_REQUEST)
            OK(rdma_accept(event.cm.id, &(struct rdma_conn_param){0}));
        else
            puts(rdma_event_str(event.cm.event) + strlen("RDMA_CM_EVENT_"));
    }
}
