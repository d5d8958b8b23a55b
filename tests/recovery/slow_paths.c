/* Resolving a path can block. These tests run on node-a of a cluster, on either kind of link. */
#include "support/support.h"

#include <dlfcn.h>
#include <rdma/rdma_cma.h>
#include <stdatomic.h>

#define WRAPPER __attribute__((visibility("default")))

static atomic_bool holds_next, is_holding;

static void hold_if_asked(void)
{
    if (!atomic_exchange(&holds_next, false))
        return;
    for (is_holding = true; is_holding;)
        sleep_ms(1);
}

/* As when a RoCE neighbour does not answer. */
WRAPPER struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    struct ibv_ah *(*create)(struct ibv_pd *, struct ibv_ah_attr *) = dlsym(RTLD_NEXT, __func__);
    hold_if_asked();
    return create(pd, attr);
}

/* As when the subnet manager does not answer. */
WRAPPER int rdma_resolve_route(struct rdma_cm_id *id, int timeout_ms)
{
    int (*resolve)(struct rdma_cm_id *, int) = dlsym(RTLD_NEXT, __func__);
    hold_if_asked();
    return resolve(id, timeout_ms);
}

ROLE(echo_server)
{
    struct end end = serve(NULL);
    FAILS(echo(end.ep), VB_ECLOSED);
    OK(vb_close(end.ctx));
}

TEST(others_connect_and_talk_while_the_path_to_one_peer_is_looked_for)
{
    struct peer *slow = peer_start_on("node-c", echo_server);
    struct peer *quick = peer_start_on("node-b", echo_server);
    vb_ctx *ctx;
    vb_ep *held, *other;
    OK(vb_open(NULL, &ctx));
    holds_next = true;
    OK(vb_connect(ctx, target_of("node-c", peer_recv(slow)), VB_EP_OPTIONS(.flags = VB_ASYNC),
                  &held));
    while (!is_holding)
        sleep_ms(1);
    OK(vb_connect(ctx, target_of("node-b", peer_recv(quick)), NULL, &other));
    expect_echo(other, LARGE_BYTES, 1);
    is_holding = false;
    expect_echo(held, 10, 2);
    OK(vb_close(ctx));
    peer_join(slow);
    peer_join(quick);
}
