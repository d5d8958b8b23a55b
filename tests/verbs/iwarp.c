/* What iWARP demands of a verbs program. */
#include "fixture.h"

#include <arpa/inet.h>
#include <rdma/rdma_cma.h>

static struct rdma_event_channel *channel;
static struct rdma_cm_id *listener, *dialler, *acceptor;
static struct device device;

static struct rdma_cm_id *await_cm(enum rdma_cm_event_type type)
{
    struct rdma_cm_event *event;
    CHECK(is_readable(channel->fd, 60000) && rdma_get_cm_event(channel, &event) == 0);
    struct rdma_cm_id *id = event->id;
    CHECK_STR(rdma_event_str(event->event), rdma_event_str(type));
    rdma_ack_cm_event(event);
    return id;
}

static struct rdma_conn_param parameters_of(struct end *end)
{
    CHECK_EQ(end_move(end, IBV_QPS_INIT, 0), 0);
    return (struct rdma_conn_param){
        .responder_resources = 1, .initiator_depth = 1, .qp_num = end->qp->qp_num};
}

/* The pair's a dials, and the acceptor has its request. */
static struct pair request(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = inet_addr("127.0.0.2")};
    CHECK((channel = rdma_create_event_channel()));
    CHECK(rdma_create_id(channel, &listener, NULL, RDMA_PS_TCP) == 0);
    CHECK(rdma_create_id(channel, &dialler, NULL, RDMA_PS_TCP) == 0);
    CHECK(rdma_bind_addr(listener, (struct sockaddr *)&address) == 0);
    CHECK(rdma_listen(listener, 1) == 0);
    CHECK(rdma_resolve_addr(dialler, NULL, rdma_get_local_addr(listener), 1000) == 0);
    await_cm(RDMA_CM_EVENT_ADDR_RESOLVED);
    CHECK(rdma_resolve_route(dialler, 1000) == 0);
    await_cm(RDMA_CM_EVENT_ROUTE_RESOLVED);

    device.context = dialler->verbs;
    device.pd = fixture_keep(OBJECT_PD, ibv_alloc_pd(device.context));
    struct pair p = pair_create((struct end_options){.device = &device});
    struct rdma_conn_param ours = parameters_of(p.a);
    CHECK(rdma_connect(dialler, &ours) == 0);
    acceptor = await_cm(RDMA_CM_EVENT_CONNECT_REQUEST);
    return p;
}

/* Its b accepts. */
static struct pair dial(void)
{
    struct pair p = request();
    struct rdma_conn_param theirs = parameters_of(p.b);
    CHECK(rdma_accept(acceptor, &theirs) == 0);
    await_cm(RDMA_CM_EVENT_ESTABLISHED);
    await_cm(RDMA_CM_EVENT_ESTABLISHED);
    return p;
}

TEARDOWN(destroy_ids)
{
    fixture_clear();
    rdma_destroy_id(acceptor);
    rdma_destroy_id(dialler);
    rdma_destroy_id(listener);
    rdma_destroy_event_channel(channel);
}

TEST(only_rc_exists_and_only_rdma_cm_connects_it)
{
    struct pair p = dial();
    struct ibv_qp_init_attr attr = {.send_cq = p.a->cq, .recv_cq = p.a->cq, .qp_type = IBV_QPT_UD};
    CHECK(!ibv_create_qp(device.pd, &attr) && errno == EOPNOTSUPP);
    struct end *end = end_create((struct end_options){0});
    CHECK(end_move(end, IBV_QPS_INIT, 0) == 0 && end_move(end, IBV_QPS_RTR, 0) == 0);
    CHECK_EQ(end_move(end, IBV_QPS_RTS, 0), EINVAL);
}

TEST(the_accepting_side_waits_until_the_other_has_sent)
{
    struct pair p = dial();
    receive(p.a, 0, 8);
    post(p.b, IBV_WR_SEND, 8);
    CHECK(is_empty(p.b->cq) && is_empty(p.a->cq));
    post(p.a, IBV_WR_RDMA_WRITE, 0);
    expect(p.b, IBV_WC_SUCCESS);
}

TEST(a_send_with_no_receive_ends_the_connection)
{
    struct pair p = dial();
    exchange(p.a, p.b, 100);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_SEND, 8)), IBV_WC_REM_OP_ERR);
    CHECK_EQ(end_state(p.b), IBV_QPS_ERR);
    await_cm(RDMA_CM_EVENT_DISCONNECTED);
}

TEST(a_refusal_of_a_long_send_ends_the_connection)
{
    struct pair p = dial();
    receive(p.b, 0, 10);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_SEND, 2049)), IBV_WC_REM_INV_REQ_ERR);
    await_cm(RDMA_CM_EVENT_DISCONNECTED);
}

TEST(a_refusal_of_the_request_reaches_the_dialler)
{
    request();
    CHECK(rdma_reject(acceptor, "no", 2) == 0);
    await_cm(RDMA_CM_EVENT_REJECTED);
}

TEST(there_is_no_immediate_data_and_a_read_needs_remote_write_here)
{
    struct pair p = dial();
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_RDMA_READ, 8)), IBV_WC_SUCCESS);
    CHECK_EQ(try_post(p.a, work_for(p.a, IBV_WR_SEND_WITH_IMM, 8)), EOPNOTSUPP);
    CHECK_EQ(try_post(p.a, work_for(p.a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8)), EOPNOTSUPP);
    p.a->mr = register_mr(&device, p.a->buffer, 8, IBV_ACCESS_LOCAL_WRITE);
    CHECK_EQ(post_and_poll(p.a, work_for(p.a, IBV_WR_RDMA_READ, 8)), IBV_WC_LOC_PROT_ERR);
}
