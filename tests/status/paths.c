/* Counters and calls while paths fail. These tests run on node-a of the cluster topology. */
#include "looking.h"

ROLE(echo_server)
{
    struct end end = serve(NULL);
    echo(end.ep);
    OK(vb_close(end.ctx));
}

static void *echo_once(void *ep)
{
    expect_echo(ep, 100, 2);
    return NULL;
}

TEST(a_recovery_is_shown_and_counts_no_byte_twice)
{
    struct peer *peer = peer_start_on("node-b", echo_server);
    struct end end = dial(peer, NULL);
    expect_echo(end.ep, 8, 1);
    CHECK(!info_of(end.ep)->retries && info_of(end.ep)->rails->bytes >= 8);

    fault("partition node-a node-b");
    pthread_t thread = thread_start(echo_once, end.ep);
    CHECK_STR(await_blocked(getpid(), "vb_recv()", "recovery")->ep->state, "recovering");
    fault("clear");
    thread_join(thread);
    expect_echo(end.ep, 8, 3);

    const vb_ep_info *info = look_at(getpid())->endpoints[0];
    CHECK(info->bytes_sent == 116 && info->bytes_received == 116);
    CHECK(info->bytes_carried >= 116 && info->bytes_carried > info->rails->bytes);
    CHECK(info->recoveries >= 1 && info->retries >= 1);
    CHECK_STR(info->state, "connected");
    CHECK_STR(info->rails->device, info_of(end.ep)->rails->device);
    CHECK_RANGE(info->rails->bytes, 8, 1000);
    OK(vb_close(end.ctx));
    peer_join(peer);
}
