/* One of two rails fails under many endpoints. It runs on node-a of the cluster topology. */
#include "support/support.h"

enum {
    CONNECTS_AT_ONCE = 32
};

ROLE(echo_server)
{
    vb_ctx *ctx;
    vb_listener *listener;
    vb_ep *ep;
    vb_event event;
    allow_seconds(600);
    OK(vb_open(NULL, &ctx));
    OK(vb_listen(ctx, ":0", NULL, &listener));
    peer_send(parent, vb_listener_port(listener));
    while (!peer_has_sent(parent)) {
        if (!OK(vb_poll(ctx, &event, 1, 10)))
            continue;
        if (event.kind == VB_EV_REQUEST)
            OK(vb_accept(listener, VB_OP(.value = event.value), &ep));
        else if (event.kind == VB_EV_MESSAGE)
            OK(vb_send(event.ep, "pong", 4, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
        else if (event.status && event.status != VB_ECLOSED)
            FAIL("%s", vb_ep_error(event.ep));
    }
    OK(vb_close(ctx));
}

TEST(every_endpoint_moves_to_the_other_rail)
{
    size_t count = scaled(30, 100, 8000);
    struct peer *server = peer_start_on("node-b", echo_server);
    const char *target = target_of("node-b", peer_recv(server));
    vb_ep **eps = allocate(count * sizeof(vb_ep *));
    vb_ctx *ctx;
    allow_seconds(600);
    OK(vb_open(NULL, &ctx));
    for (size_t dialled = 0, connected = 0; connected < count; connected++) {
        while (dialled < count && dialled - connected < CONNECTS_AT_ONCE)
            OK(vb_connect(ctx, target, VB_EP_OPTIONS(.flags = VB_ASYNC), &eps[dialled++]));
        AWAIT(&(struct end){.ctx = ctx}, VB_EV_CONNECTED);
    }

    unsigned lost_port = info_of(eps[0])->rails->port;
    fault("port-down node-b/mlx5_0:%u", lost_port);
    for (size_t i = 0; i < count; i++)
        OK(vb_send(eps[i], "ping", 4, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    for (size_t echoed = 0; echoed < count; echoed++) {
        vb_event event;
        CHECK_EQ(vb_poll(ctx, &event, 1, -1), 1);
        if (event.kind != VB_EV_MESSAGE)
            FAIL("after %zu of %zu replies: %s", echoed, count, vb_ep_error(event.ep));
        CHECK(info_of(event.ep)->rails->port != lost_port);
    }
    OK(vb_close(ctx));
    peer_send(server, 0);
    peer_join(server);
    fault("clear");
    free(eps);
}
