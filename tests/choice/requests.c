/* A listener's options, over the one transport that VERBENA_TRANSPORTS names. */
#include "choice.h"

static vb_event ask(struct pair *pair)
{
    pair_listen(pair, (struct pair_options){.listen = VB_EP_OPTIONS(.flags = VB_ASK)});
    OK(vb_connect(pair->client.ctx, pair->target,
                  VB_EP_OPTIONS(.flags = VB_ASYNC, .data = "knock", .data_len = 6),
                  &pair->client.ep));
    vb_event request = AWAIT(&pair->server, VB_EV_REQUEST);
    CHECK_STR(request.data, "knock");
    CHECK_STR(info_of(pair->client.ep)->transport, "");
    return request;
}

TEST(a_listener_that_asks_sees_the_private_data_and_accepts)
{
    struct pair pair;
    vb_event request = ask(&pair);
    OK(vb_accept(pair.server.listener, VB_OP(.value = request.value), &pair.server.ep));
    AWAIT(&pair.client, VB_EV_CONNECTED);
    expect_transport(pair.client.ep, tested_transport(), "chosen");
    expect_working(&pair);
    pair_close(&pair);
}

TEST(a_rejection_brings_its_reason_and_is_final)
{
    struct pair pair;
    OK(setenv("VERBENA_TRANSPORTS", strcmp(tested_transport(), "shm") ? "tcp" : "shm,tcp", 1));
    ask(&pair);
    OK(vb_reject(pair.server.listener, "not today", NULL));
    AWAIT_STATUS(&pair.client, VB_EV_CONNECTED, VB_EREFUSED);
    CHECK_CONTAINS(vb_ep_error(pair.client.ep), "not today");
    expect_no_event(&pair.server);
    pair_close(&pair);
}

TEST(a_listener_that_closes_refuses_those_who_wait_and_those_who_follow)
{
    struct pair pair;
    vb_ep *ep;
    ask(&pair);
    OK(vb_listener_close(pair.server.listener));
    AWAIT_STATUS(&pair.client, VB_EV_CONNECTED, VB_EREFUSED);
    FAILS(vb_connect(pair.client.ctx, pair.target, NULL, &ep), VB_EREFUSED);
    expect_error("no-listener", "nobody listens");
    pair_close(&pair);
}

/* The kernel gives each connection to any of them, and tcp needs two to the same one. */
TEST(contexts_that_share_a_port_serve_every_client)
{
    enum {
        SERVERS = 4,
        CLIENTS = 12
    };
    struct end servers[SERVERS] = {0};
    vb_ctx *ctx;
    int port = 0, accepted = 0;
    for (struct end *end = servers; end < servers + SERVERS; end++) {
        OK(vb_open(NULL, &end->ctx));
        OK(vb_listen(end->ctx, listen_address(port), VB_EP_OPTIONS(.flags = VB_SHARE_PORT),
                     &end->listener));
        port = vb_listener_port(end->listener);
    }
    OK(vb_open(NULL, &ctx));
    for (int i = 0; i < CLIENTS; i++) {
        vb_ep *ep;
        OK(vb_connect(ctx, target_of(own_host(), port), NULL, &ep));
        send_tagged(ep, 8, 1);
    }
    for (int i = 0; accepted < CLIENTS; i++) {
        struct end *end = &servers[i % SERVERS];
        if (vb_accept(end->listener, ASYNC, &end->ep) < 0)
            continue;
        recv_tagged(end->ep, 8, 1);
        accepted++;
    }
    OK(vb_close(ctx));
    for (int i = 0; i < SERVERS; i++)
        OK(vb_close(servers[i].ctx));
}

TEST(a_connection_leaves_no_descriptor_behind)
{
    struct pair pair;
    pair_connect(&pair);
    pair_close(&pair);
    int before = descriptor_count();
    pair_connect(&pair);
    expect_working(&pair);
    pair_close(&pair);
    CHECK_EQ(descriptor_count(), before);
}
