/* One word, with peers on all three transports. It runs on node-a. */
#include "choice.h"

enum {
    ADDS = 300,
    PEERS = 3
};

/* It adds, and reports the sum of the values that it has fetched. */
ROLE(adder)
{
    vb_ctx *ctx;
    vb_ep *ep;
    uint8_t key[VB_KEY_MAX];
    OK(vb_open(NULL, &ctx));
    OK(vb_connect(ctx, target_of("node-a", peer_recv(parent)), NULL, &ep));
    recv_key(ep, key);
    peer_barrier(parent);
    uint64_t sum = 0, old;
    for (int i = 0; i < ADDS; i++, sum += old)
        OK(vb_fetch_add(ep, 1, &old, key, 0, NULL));
    peer_send(parent, sum);
    OK(vb_close(ctx));
}

/* The region is that of @ctxs[0]. Its owner makes no call while the peers add. */
static void expect_each_value_fetched_once(vb_ctx *ctxs[PEERS])
{
    static const char *const hosts[PEERS] = {"node-b", "node-a", "plain-a"};
    static const char *const transports[PEERS] = {"rdma", "shm", "tcp"};
    struct peer *peers[PEERS];
    vb_ep *eps[PEERS];
    struct region region = region_alloc(ctxs[0], 8, VB_MEM_ATOMIC);
    for (int i = 0; i < PEERS; i++) {
        vb_listener *listener;
        OK(vb_listen(ctxs[i], ":0", VB_EP_OPTIONS(.flags = VB_ASK), &listener));
        peers[i] = peer_start_on(hosts[i], adder);
        peer_send(peers[i], vb_listener_port(listener));
        OK(vb_accept(listener, NULL, &eps[i]));
        expect_transport(eps[i], transports[i], "");
        send_key(eps[i], region.mem);
        OK(vb_flush(eps[i], NULL));
    }
    /* The card claims the word while the processors are at work on it. */
    for (int i = PEERS; i-- > 0;)
        peer_barrier(peers[i]);
    uint64_t sum = 0, total = (uint64_t)PEERS * ADDS;
    for (int i = 0; i < PEERS; i++)
        sum += peer_recv(peers[i]);
    CHECK_EQ(sum, total * (total - 1) / 2);
    CHECK_EQ(__atomic_load_n((uint64_t *)region.bytes, __ATOMIC_SEQ_CST), total);
    for (int i = 0; i < PEERS; i++) {
        FAILS(vb_recv(eps[i], NULL, 0, NULL, NULL), VB_ECLOSED);
        peer_join(peers[i]);
    }
}

TEST(atomics_by_all_three_transports_meet_in_one_word)
{
    vb_ctx *ctx;
    OK(vb_open(NULL, &ctx));
    expect_each_value_fetched_once((vb_ctx *[]){ctx, ctx, ctx});
    OK(vb_close(ctx));
}

TEST(they_do_so_through_contexts_that_share_the_region_and_have_no_rdma)
{
    vb_ctx *ctxs[PEERS];
    OK(vb_open(NULL, &ctxs[0]));
    OK(vb_open(VB_OPTIONS(.share = ctxs[0], .transports = "shm"), &ctxs[1]));
    OK(vb_open(VB_OPTIONS(.share = ctxs[0], .transports = "tcp"), &ctxs[2]));
    expect_each_value_fetched_once(ctxs);
    for (int i = 0; i < PEERS; i++)
        OK(vb_close(ctxs[i]));
}
