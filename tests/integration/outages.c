/* Hosts and cards that fail. These tests run on node-a of the cluster topology. */
#include "harness/harness.h"
#include "harness/victim.h"

static void power_off(struct peer *peer)
{
    fault("power-off %s", peer_host(peer));
}

static void partition(struct peer *peer)
{
    fault("partition %s %s", own_host(), peer_host(peer));
}

static void remove_card(struct peer *peer)
{
    fault("device-remove %s/mlx5_0", peer_host(peer));
}

TEST(a_peer_whose_host_loses_power_is_named_whether_idle_or_mid_transfer)
{
    expect_loss_noticed("node-b", power_off);
    fault("clear");
}

TEST(a_peer_behind_a_partition_is_named_whether_idle_or_mid_transfer)
{
    expect_loss_noticed("node-b", partition);
    fault("clear");
}

TEST(a_peer_whose_card_is_removed_is_named_whether_idle_or_mid_transfer)
{
    expect_loss_noticed("node-b", remove_card);
    fault("clear");
}

ROLE(distant_echo_server)
{
    struct end end = serve(NULL);
    tell(director, -echo(end.ep));
    vb_close(end.ctx);
}

TEST(removing_our_own_card_fails_its_endpoints_and_the_context_still_closes)
{
    be_impatient();
    struct peer *server = peer_start_on("node-b", distant_echo_server);
    struct end end = dial(server, NULL);
    expect_echo(end.ep, LARGE_BYTES, 1);
    fault("device-remove node-a/mlx5_0");
    FAILS(vb_recv(end.ep, NULL, 0, NULL, NULL), VB_ENODEV);
    SAYS(vb_error(), "mlx5_0");
    vb_close(end.ctx);
    CHECK_EQ(hear(server), -VB_EPEER);
    peer_join(server);
    fault("clear");
}

TEST(a_partition_that_heals_within_the_deadline_loses_nothing)
{
    struct peer *server = peer_start_on("node-b", distant_echo_server);
    struct end end = dial(server, NULL);
    expect_echo(end.ep, 10, 0);
    partition(server);
    for (int tag = 1; tag <= 3; tag++)
        send_tagged(end.ep, 100, tag);
    FAILS(vb_recv(end.ep, NULL, 0, NULL, VB_OP(.timeout_ms = 900)), VB_ETIMEDOUT);
    fault("clear");
    for (int tag = 1; tag <= 3; tag++)
        recv_tagged(end.ep, 100, tag);
    CHECK(info_of(end.ep)->recoveries > 0);
    OK(vb_close(end.ctx));
    CHECK_EQ(hear(server), -VB_ECLOSED);
    peer_join(server);
}

TEST(a_connect_to_a_host_without_power_fails_in_time_and_names_it)
{
    vb_ctx *ctx;
    vb_ep *ep;
    int timeout_ms = be_impatient();
    OK(vb_open(NULL, &ctx));
    fault("power-off node-c");
    int64_t start = now_ms();
    int rc = vb_connect(ctx, "node-c", NULL, &ep);
    CHECK(rc == VB_EUNREACH || rc == VB_ETIMEDOUT);
    CHECK_RANGE(now_ms() - start, 0, timeout_ms + LATENESS_MS);
    SAYS(vb_error(), "node-c");
    fault("clear");
    OK(vb_close(ctx));
}
