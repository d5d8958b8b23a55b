/* A blocking call that times out does as a cancel does, and says what became of it. */
#include "support/support.h"

#include <signal.h>

#define BRIEFLY VB_OP(.timeout_ms = 10)

static void expect_harmless(int rc, const char *effect)
{
    CHECK_EQ(rc, VB_ETIMEDOUT);
    CHECK_STR(vb_error_id(), "timeout");
    CHECK_CONTAINS(vb_error(), effect);
    CHECK_CONTAINS(vb_error(), "the endpoint still works");
}

/* The server makes no call, so its progress thread answers. */
TEST(a_large_send_that_times_out_is_recalled_and_frees_its_buffer)
{
    struct pair pair;
    pair_connect(&pair);
    for (int is_registered = 0; is_registered < 2; is_registered++) {
        struct region region = region_alloc(pair.client.ctx, MIB, 0);
        const vb_op *op = VB_OP(.mem = is_registered ? region.mem : NULL, .timeout_ms = 10);
        expect_harmless(vb_send(pair.client.ep, region.bytes, MIB, op), "will never arrive");
        OK(vb_mem_free(region.mem));
        CHECK(!vb_ep_error(pair.client.ep));
        expect_working(&pair);
    }
    OK(vb_flush(pair.client.ep, NULL));
    pair_close(&pair);
}

TEST(a_send_that_the_peer_has_heard_of_succeeds_after_its_timeout)
{
    struct pair pair;
    void *bytes = filled(MIB, 2);
    pair_connect(&pair);
    OK(vb_recv(pair.server.ep, NULL, 0, NULL, ASYNC));
    OK(vb_send(pair.client.ep, bytes, MIB, BRIEFLY));
    CHECK_EQ(AWAIT_STATUS(&pair.server, VB_EV_DONE, VB_ERANGE).len, MIB);
    recv_tagged(pair.server.ep, MIB, 2);
    pair_close(&pair);
    free(bytes);
}

TEST(a_flush_and_whatever_waits_behind_one_time_out_harmlessly)
{
    struct pair pair;
    uint64_t word = 1;
    void *bytes = filled(MIB, 5);
    pair_connect(&pair);
    vb_ep *ep = pair.client.ep;
    struct region target = region_alloc(pair.server.ctx, 8, MEM_ALL);
    OK(vb_send(ep, bytes, MIB, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    expect_harmless(vb_flush(ep, BRIEFLY), "Earlier operations go on");
    OK(vb_flush(ep, ASYNC));
    expect_harmless(vb_send(ep, "x", 1, BRIEFLY), "will never arrive");
    expect_harmless(vb_put(ep, &word, 8, target.key, 0, BRIEFLY), "did nothing");
    expect_harmless(vb_get(ep, &word, 8, target.key, 0, BRIEFLY), "did nothing");
    expect_harmless(vb_fetch_add(ep, 1, NULL, target.key, 0, BRIEFLY), "did nothing");
    recv_tagged(pair.server.ep, MIB, 5);
    AWAIT(&pair.client, VB_EV_DONE);
    OK(vb_get(ep, &word, 8, target.key, 0, NULL));
    CHECK_EQ(word, 0);
    expect_working(&pair);
    pair_close(&pair);
    free(bytes);
}

ROLE(server_to_suspend)
{
    struct end end = serve(NULL);
    peer_barrier(parent);
    peer_barrier(parent);
    CHECK(vb_recv(end.ep, NULL, 0, NULL, NULL) < 0);
    vb_close(end.ctx);
}

TEST(a_send_that_cannot_be_recalled_fails_the_endpoint_and_frees_its_buffer)
{
    struct peer *peer = peer_start(server_to_suspend);
    struct end end = dial(peer, VB_OPTIONS(.timeout_ms = 4000));
    struct region region = region_alloc(end.ctx, MIB, 0);
    peer_barrier(peer);
    peer_suspend(peer);
    FAILS(vb_send(end.ep, region.bytes, MIB, VB_OP(.mem = region.mem, .timeout_ms = 10)),
          VB_ETIMEDOUT);
    CHECK_CONTAINS(vb_error(), "the endpoint has failed");
    OK(vb_mem_free(region.mem));
    FAILS(vb_send(end.ep, "x", 1, NULL), VB_ETIMEDOUT);
    CHECK_CONTAINS(vb_ep_error(end.ep), "the endpoint has failed");
    peer_signal(peer, SIGCONT);
    peer_barrier(peer);
    vb_close(end.ctx);
    peer_join(peer);
}
