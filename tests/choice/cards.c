/* Hosts that have a card. It runs on node-a. */
#include "../discover/queue.h"
#include "choice.h"

static void expect_server_by(const char *host, const char *own, const char *transport,
                             const char *note)
{
    struct peer *server = start_echo_server(host);
    struct end end = dial(server, VB_OPTIONS(.transports = own));
    expect_transport(end.ep, transport, note);
    expect_echo(end.ep, 8, 1);
    expect_echo(end.ep, LARGE_BYTES, 2);
    OK(vb_close(end.ctx));
    peer_join(server);
}

TEST(shm_serves_this_host_rdma_one_with_a_card_and_tcp_one_without)
{
    expect_server_by(NULL, NULL, "shm", "shm: chosen");
    expect_server_by(NULL, "^shm", "rdma", "rdma: chosen, since both ends have a card");
    expect_server_by("node-b", NULL, "rdma", "shm: declined: the peer is on another host");
    expect_server_by("plain-a", NULL, "tcp", "tcp: chosen, since the peer has no RDMA card");
    expect_server_by("node-b", "^rdma", "tcp", "since this end leaves rdma out");
}

static void expect_no_fall_to_tcp(const char *host, const char *damage)
{
    vb_ctx *ctx;
    vb_ep *ep;
    struct peer *server = start_echo_server(host);
    const char *target = target_of(host, peer_recv(server));
    OK(vb_open(NULL, &ctx));
    if (damage)
        fault("%s", damage);
    int rc = vb_connect(ctx, target, VB_EP_OPTIONS(.timeout_ms = 300), &ep);
    CHECK(rc == VB_EUNREACH || rc == VB_ETIMEDOUT);
    CHECK(!strstr(vb_error(), "tcp"));
    OK(vb_close(ctx));
    peer_kill(server);
    fault("clear");
}

TEST(two_hosts_with_cards_never_fall_to_tcp)
{
    expect_no_fall_to_tcp("node-roce", NULL);
    expect_no_fall_to_tcp("node-b", "port-down node-b/card0:1");
    expect_no_fall_to_tcp("node-b", "port-down node-a/card0:1");
    expect_no_fall_to_tcp("node-b", "loss 1");
}

ROLE(on_a_host_whose_card_is_down)
{
    vb_ctx *ctx;
    FAILS(vb_open(NULL, &ctx), VB_ENODEV);
    expect_error("port-down", "check its cable");
    CHECK_CONTAINS(vb_error(), "VERBENA_TRANSPORTS=shm,tcp");
    struct end end = serve(VB_OPTIONS(.transports = "shm,tcp"));
    FAILS(echo(end.ep), VB_ECLOSED);
    OK(vb_close(end.ctx));
}

TEST(a_card_that_is_down_is_an_error_whose_cure_works)
{
    struct peer *server = peer_start_on("broken", on_a_host_whose_card_is_down);
    struct end end = dial(server, NULL);
    expect_transport(end.ep, "tcp", "since the peer leaves rdma out");
    expect_echo(end.ep, 8, 1);
    OK(vb_close(end.ctx));
    peer_join(server);
}

TEST(a_choice_of_ports_that_leaves_none_is_an_error)
{
    vb_ctx *ctx;
    FAILS(vb_open(VB_OPTIONS(.ports = "mlx5_0"), &ctx), VB_ENODEV);
    expect_error("no-such-port", "choose from card0");
    FAILS(vb_open(VB_OPTIONS(.ports = "^card0"), &ctx), VB_ENODEV);
    expect_error("no-such-port", "no usable RDMA port");
}

/* The fault is still there for the first context that does open the card. */
TEST(leaving_rdma_out_opens_no_card)
{
    struct pair pair;
    vb_ctx *ctx;
    fault("fail-call ibv_open_device 1");
    pair_listen_by(&pair, "^rdma", "tcp");
    pair_join(&pair);
    region_alloc(pair.client.ctx, MIB, MEM_ALL);
    CHECK(!info_of(pair.client.ep)->rails);
    pair_close(&pair);
    CHECK(vb_open(NULL, &ctx) < 0);
    CHECK_CONTAINS(vb_error(), "card0");
    fault("clear");
}

struct own_queue {
    struct queue queue;
    vb_ep *ep;
    int expected;
};

static void *connect_queue(void *argument)
{
    struct own_queue *own = argument;
    queue_open(&own->queue, "card0", IBV_QPT_RC);
    FAILS(vb_connect_qp(own->ep, own->queue.qp, NULL), own->expected);
    if (own->expected)
        expect_error("unsupported", "no RDMA path leads there");
    return NULL;
}

static void connect_queues(struct pair *pair, int expected)
{
    static struct own_queue client, server;
    client = (struct own_queue){.ep = pair->client.ep, .expected = expected};
    server = (struct own_queue){.ep = pair->server.ep, .expected = expected};
    pthread_t thread = thread_start(connect_queue, &server);
    connect_queue(&client);
    thread_join(thread);
    if (!expected) {
        queue_post_receive(&server.queue);
        queue_send(&client.queue, QUEUE_MESSAGE_BYTES, 1);
        queue_expect(&server.queue, QUEUE_MESSAGE_BYTES, 1);
    }
    queue_close(&client.queue);
    queue_close(&server.queue);
    expect_working(pair);
}

static void use_the_rail_of_an_shm_endpoint(void)
{
    struct pair pair;
    pair_connect(&pair);
    expect_transport(pair.client.ep, "shm", "");
    const vb_rail *near = info_of(pair.client.ep)->rails, *far = info_of(pair.server.ep)->rails;
    CHECK(near && far && !near->next && near->port == 1 && near->mtu == far->peer_mtu);
    CHECK_STR(near->device, "card0");
    CHECK_EQ(near->peer_guid, far->guid);
    CHECK_MEM(near->peer_gid, far->gid, sizeof far->gid);
    CHECK_MEM(far->peer_gid, near->gid, sizeof near->gid);
    connect_queues(&pair, 0);
    pair_close(&pair);
}

ROLE(user_of_a_rail)
{
    use_the_rail_of_an_shm_endpoint();
}

TEST(an_shm_endpoint_has_a_rail_along_which_a_queue_pair_connects)
{
    use_the_rail_of_an_shm_endpoint();
    peer_join(peer_start_on("node-roce", user_of_a_rail));
}

TEST(with_a_peer_that_lacks_rdma_the_rail_leads_nowhere)
{
    static const char *const servers[] = {"shm", "tcp"};
    for (size_t i = 0; i < COUNT(servers); i++) {
        struct pair pair;
        pair_listen_by(&pair, "all", servers[i]);
        pair_join(&pair);
        const vb_rail *rail = info_of(pair.client.ep)->rails;
        CHECK(rail && rail->guid && rail->mtu && !rail->peer_guid && !rail->peer_mtu);
        connect_queues(&pair, VB_ENOTSUP);
        pair_close(&pair);
    }
}

TEST(asking_for_a_port_of_the_peer_gives_rdma_even_on_this_host)
{
    struct pair pair;
    vb_ep *ep;
    pair_connect(&pair);
    uint64_t guid = info_of(pair.client.ep)->peer_guids[0];
    OK(vb_connect(pair.client.ctx, pair.target, VB_EP_OPTIONS(.peer_guid = guid), &ep));
    expect_transport(ep, "rdma", "shm: declined: a port of the peer's was asked for");
    pair_close(&pair);
}

TEST(shm_and_tcp_outlive_the_card)
{
    struct pair pair;
    struct peer *server = start_echo_server("plain-a");
    vb_ep *remote;
    pair_connect(&pair);
    OK(vb_connect(pair.client.ctx, target_of("plain-a", peer_recv(server)), NULL, &remote));
    fault("device-remove node-a/card0");
    expect_no_event(&pair.client);
    expect_working(&pair);
    expect_echo(remote, LARGE_BYTES, 1);
    CHECK_EQ(info_of(pair.client.ep)->recoveries + info_of(remote)->recoveries, 0);
    pair_close(&pair);
    peer_join(server);
    fault("clear");
}
