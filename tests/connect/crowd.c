/* Recovery of more connections than may dial at once. */
#include "support/support.h"

enum {
    CROWD = 160 /* more than recover at once */
};

ROLE(server_of_a_crowd)
{
    struct end end = {0};
    OK(vb_open(NULL, &end.ctx));
    OK(vb_listen(end.ctx, ":0", NULL, &end.listener));
    peer_send(parent, vb_listener_port(end.listener));
    for (vb_event event;;) {
        if (!OK(vb_poll(end.ctx, &event, 1, -1)))
            continue;
        if (event.kind == VB_EV_REQUEST)
            OK(vb_accept(end.listener, VB_OP(.value = event.value), &end.ep));
        else if (event.kind == VB_EV_MESSAGE)
            OK(vb_send(event.ep, event.data, event.len, NULL));
    }
}

TEST(connections_to_a_silent_peer_neither_hold_up_nor_outlast_the_recovery_of_others)
{
    struct peer *silent = peer_start_on("node-b", server_of_a_crowd);
    struct peer *live = peer_start_on("node-c", server_of_a_crowd);
    static vb_ep *eps[2][CROWD];
    vb_ctx *ctx;
    OK(vb_open(VB_OPTIONS(.timeout_ms = 5000), &ctx));
    for (int is_live = 0; is_live < 2; is_live++) {
        const char *target =
            target_of(is_live ? "127.1.0.3" : "127.1.0.2", peer_recv(is_live ? live : silent));
        for (int i = 0; i < CROWD; i++)
            OK(vb_connect(ctx, target, VB_EP_OPTIONS(.user = is_live ? live : silent),
                          &eps[is_live][i]));
    }
    peer_suspend(silent);
    fault("port-down node-a/card0:1");
    for (int i = 0; i < CROWD; i++)
        OK(vb_send(eps[1][i], "ping", 4, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    vb_event event;
    for (int echoed = 0, lost = 0; echoed < CROWD || lost < CROWD;) {
        CHECK_EQ(vb_poll(ctx, &event, 1, 30000), 1);
        CHECK_EQ(event.kind, event.ep_user == live ? VB_EV_MESSAGE : VB_EV_ENDED);
        ++*(event.ep_user == live ? &echoed : &lost);
    }
    fault("clear");
    OK(vb_close(ctx));
    peer_kill(silent);
    peer_kill(live);
}
