/* 2,000 clients dial 16 servers at once, and each is answered. */
#include "harness/check.h"

#include <stdio.h>
#include <verbena.h>

enum {
    SERVERS = 16,
    CLIENTS = 2000,
    WAIT_LIMIT_MS = 120000
};

/* Each rank runs one server and its share of the clients. */
int main(void)
{
    vb_ctx *ctx;
    vb_group *group;
    vb_listener *listener;
    vb_ep *ep;
    int ports[SERVERS];
    OK(vb_open(VB_OPTIONS(.queues = "S,256,256"), &ctx));
    OK(vb_listen(ctx, ":0", NULL, &listener));
    OK(vb_group_join(ctx, NULL, &group));
    CHECK_EQ(vb_group_size(group), SERVERS);
    int port = vb_listener_port(listener), rank = vb_group_rank(group);
    OK(vb_all_gather(group, &port, ports, sizeof port, NULL));

    for (int client = 0; client < CLIENTS / SERVERS; client++) {
        char target[32];
        snprintf(target, sizeof target, "127.0.0.1:%d", ports[(rank + client) % SERVERS]);
        OK(vb_connect(ctx, target, VB_EP_OPTIONS(.flags = VB_ASYNC), &ep));
    }
    for (int greeted = 0, served = 0; greeted + served < 2 * CLIENTS / SERVERS;) {
        vb_event event;
        CHECK_EQ(vb_poll(ctx, &event, 1, WAIT_LIMIT_MS), 1);
        if (event.status)
            FAIL("%s", vb_ep_error(event.ep));
        greeted += event.kind == VB_EV_MESSAGE;
        served += event.kind == VB_EV_REQUEST;
        if (event.kind == VB_EV_REQUEST) {
            OK(vb_accept(listener, NULL, &ep));
            OK(vb_send(ep, "welcome", 7, NULL));
        }
    }
    OK(vb_barrier(group, NULL));
    OK(vb_close(ctx));
    return 0;
}
