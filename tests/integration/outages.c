/* Hosts and cards that fail. These tests run on node-a of the cluster topology. */
#include "support/support.h"

ROLE(distant_echo_server)
{
    struct end end = serve(NULL);
    peer_send(parent, -echo(end.ep));
    vb_close(end.ctx);
}

TEST(removing_our_own_card_fails_its_endpoints_and_the_context_still_closes)
{
    shorten_timeout();
    struct peer *server = peer_start_on("node-b", distant_echo_server);
    struct end end = dial(server, NULL);
    expect_echo(end.ep, LARGE_BYTES, 1);
    fault("device-remove node-a/mlx5_0");
    FAILS(vb_recv(end.ep, NULL, 0, NULL, NULL), VB_ENODEV);
    CHECK_CONTAINS(vb_error(), "mlx5_0");
    vb_mem *mem;
    FAILS(vb_mem_alloc(end.ctx, KIB, NULL, &mem), VB_ENODEV);
    vb_close(end.ctx);
    CHECK_EQ(peer_recv(server), -VB_EPEER);
    peer_join(server);
    fault("clear");
}

TEST(a_partition_that_heals_within_the_deadline_loses_nothing)
{
    OK(setenv("VERBENA_ACK_TIMEOUT", "14", 1)); /* so that the card gives up meanwhile */
    struct peer *server = peer_start_on("node-b", distant_echo_server);
    struct end end = dial(server, NULL);
    expect_echo(end.ep, 10, 0);
    fault("partition node-a node-b");
    for (int tag = 1; tag <= 3; tag++)
        send_tagged(end.ep, 100, tag);
    FAILS(vb_recv(end.ep, NULL, 0, NULL, VB_OP(.timeout_ms = 900)), VB_ETIMEDOUT);
    fault("clear");
    for (int tag = 1; tag <= 3; tag++)
        recv_tagged(end.ep, 100, tag);
    CHECK(info_of(end.ep)->recoveries > 0);
    OK(vb_close(end.ctx));
    CHECK_EQ(peer_recv(server), -VB_ECLOSED);
    peer_join(server);
}

ROLE(server_that_computes)
{
    struct end end = serve(NULL);
    peer_barrier(parent);
    peer_recv(parent);
    FAILS(echo(end.ep), VB_ECLOSED);
    OK(vb_close(end.ctx));
}

TEST(a_peer_that_computes_while_its_paths_fail_again_and_again_is_not_declared_dead)
{
    struct peer *server = peer_start_on("node-b", server_that_computes);
    struct end end = dial(server, NULL);
    peer_barrier(server);
    send_tagged(end.ep, 100, 1);
    for (int flap = 0; flap < 20; flap++) {
        unsigned port = info_of(end.ep)->rails->port;
        fault("port-down node-a/mlx5_0:%u", port);
        while (info_of(end.ep)->rails->port == port)
            expect_no_event(&end);
        fault("clear");
    }
    peer_send(server, 0);
    recv_tagged(end.ep, 100, 1);
    OK(vb_close(end.ctx));
    peer_join(server);
}

ROLE(rank_that_meets_the_other)
{
    vb_ctx *ctx;
    vb_group *group;
    OK(vb_open(NULL, &ctx));
    OK(vb_group_join(ctx, VB_GROUP_OPTIONS(.rank = peer_recv(parent), .ranks = 2), &group));
    peer_barrier(parent);
    OK(vb_barrier(group, NULL));
    OK(vb_close(ctx));
}

TEST(ranks_that_first_need_each_other_during_an_outage_wait_for_its_end)
{
    struct peer *ranks[2];
    make_rendezvous();
    for (int i = 0; i < 2; i++) {
        peer_send(ranks[i] = peer_start_on(i ? "node-b" : "node-a", rank_that_meets_the_other), i);
        peer_recv(ranks[i]);
    }
    fault("port-down node-b/mlx5_0:1");
    fault("port-down node-b/mlx5_0:2");
    for (int i = 0; i < 2; i++)
        peer_send(ranks[i], 0);
    sleep_ms(300);
    fault("clear");
    for (int i = 0; i < 2; i++)
        peer_join(ranks[i]);
}
