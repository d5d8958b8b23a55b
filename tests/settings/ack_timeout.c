/* Paths and peers that fail under a long ACK timeout. These tests run on node-a of the cluster. */
#include "support/support.h"

static vb_options options_of(vb_ctx *ctx)
{
    const vb_options *options;
    OK(vb_ctx_query(ctx, &options));
    return *options;
}

ROLE(echo_server)
{
    struct end end = serve(NULL);
    echo(end.ep);
    vb_close(end.ctx);
}

static void expect_failover(const char *host)
{
    char byte;
    struct peer *server = peer_start_on("node-b", echo_server);
    struct end end = dial(server, NULL);
    expect_echo(end.ep, 10, 0);
    unsigned port = info_of(end.ep)->rails->port;
    const vb_op *in_time = VB_OP(.timeout_ms = options_of(end.ctx).timeout_ms);
    fault("port-down %s/mlx5_0:%u", host, port);
    OK(vb_send(end.ep, "x", 1, in_time));
    OK(vb_recv(end.ep, &byte, 1, NULL, in_time));
    CHECK_EQ(byte, 'x');
    CHECK(info_of(end.ep)->rails->port != port);
    OK(vb_close(end.ctx));
    peer_join(server);
    fault("clear");
}

TEST(a_message_leaves_our_dead_port_for_the_other_within_the_timeout)
{
    expect_failover("node-a");
}

TEST(a_message_leaves_the_peers_dead_port_for_the_other_within_the_timeout)
{
    expect_failover("node-b");
}

TEST(a_host_that_dies_with_a_message_under_way_is_found_by_the_timeout)
{
    struct peer *server = peer_start_on("node-b", echo_server);
    struct end end = dial(server, NULL);
    expect_echo(end.ep, 10, 0);
    peer_suspend(server);
    fault("power-off node-b");
    send_tagged(end.ep, 100, 1);
    uint32_t limit_ms = options_of(end.ctx).timeout_ms + 2000;
    FAILS(vb_recv(end.ep, NULL, 0, NULL, VB_OP(.timeout_ms = limit_ms)), VB_EPEER);
    CHECK_STR(vb_error_id(), "peer-lost");
    vb_close(end.ctx);
    peer_kill(server);
    fault("clear");
}
