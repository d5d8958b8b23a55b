/* Connect by name. Both ranks run here, so give this host's own name or address. */
#include "../helloib.h"

#include <netdb.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>

static struct rdma_event_channel *channel;
static struct rdma_conn_param retries = {.retry_count = 6, .rnr_retry_count = 6};
static char text[32];

/* Every step ends with an event. Returns the id that it is about. */
static struct rdma_cm_id *expect(enum rdma_cm_event_type type)
{
    struct rdma_cm_event *event;
    TRY(rdma_get_cm_event(channel, &event));
    if (event->event != type)
        die(my_rank ? "client" : "server", rdma_event_str(event->event));
    printf("%s: %s\n", my_rank ? "client" : "server", rdma_event_str(type));
    struct rdma_cm_id *id = event->id;
    TRY(rdma_ack_cm_event(event));
    return id;
}

/* The id has a card by now. rdma_cm adds a PD and CQs, and will move the QP to RTS. */
static struct ibv_mr *create_qp_and_mr(struct rdma_cm_id *id)
{
    struct ibv_qp_init_attr attr = {
        .qp_type = IBV_QPT_RC,
        .cap = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
    };
    TRY(rdma_create_qp(id, NULL, &attr));
    return NEW(rdma_reg_msgs(id, text, sizeof text));
}

static void disconnect(struct rdma_cm_id *id, struct ibv_mr *mr)
{
    barrier();
    TRY(rdma_disconnect(id));
    rdma_destroy_qp(id);
    TRY(rdma_dereg_mr(mr));
}

static void server(struct rdma_cm_id *listener)
{
    struct sockaddr_in any = {.sin_family = AF_INET}; /* every card, and a free port number */
    TRY(rdma_bind_addr(listener, (struct sockaddr *)&any));
    TRY(rdma_listen(listener, 1));
    uint16_t port = rdma_get_src_port(listener);
    swap(1, &port, sizeof port);

    struct rdma_cm_id *id = expect(RDMA_CM_EVENT_CONNECT_REQUEST); /* a new id, as from accept() */
    struct ibv_mr *mr = create_qp_and_mr(id);
    TRY(rdma_post_recv(id, NULL, text, sizeof text, mr));
    TRY(rdma_accept(id, &retries));
    expect(RDMA_CM_EVENT_ESTABLISHED);
    await(id->recv_cq);
    printf("server: got \"%s\"\n", text);
    disconnect(id, mr);
    TRY(rdma_destroy_id(id));
}

static void client(struct rdma_cm_id *id, const char *name)
{
    struct addrinfo *found, hints = {.ai_family = AF_INET};
    int error = getaddrinfo(name, NULL, &hints, &found);
    if (error)
        die(name, gai_strerror(error));
    struct sockaddr_in peer = *(struct sockaddr_in *)found->ai_addr;
    freeaddrinfo(found);
    swap(0, &peer.sin_port, sizeof peer.sin_port);

    TRY(rdma_resolve_addr(id, NULL, (struct sockaddr *)&peer, 2000));
    expect(RDMA_CM_EVENT_ADDR_RESOLVED);
    printf("client: the route uses %s, port %d\n", id->verbs->device->name, id->port_num);
    TRY(rdma_resolve_route(id, 2000));
    expect(RDMA_CM_EVENT_ROUTE_RESOLVED);
    struct ibv_mr *mr = create_qp_and_mr(id);
    TRY(rdma_connect(id, &retries));
    expect(RDMA_CM_EVENT_ESTABLISHED);
    TRY(rdma_post_send(id, NULL, text, sprintf(text, "hello") + 1, mr, IBV_SEND_SIGNALED));
    await(id->send_cq);
    disconnect(id, mr);
}

int main(int argc, char **argv)
{
    struct rdma_cm_id *id;
    if (argc != 2)
        die("usage", "raw HOST");
    spawn(2);
    channel = NEW(rdma_create_event_channel());
    TRY(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
    if (my_rank == 0)
        server(id);
    else
        client(id, argv[1]);
    TRY(rdma_destroy_id(id));
    rdma_destroy_event_channel(channel);
}
