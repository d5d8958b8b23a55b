/* 2,000 clients dial 16 servers at once, and each is answered. */
#include <stdio.h>
#include <stdlib.h>
#include <verbena.h>

enum {
    SERVERS = 16,
    CLIENTS = 2000,
    PATIENCE_MS = 120000
};

static void check(int holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "%s (%s)\n", what, vb_error());
    exit(1);
}
#define MUST(call) check((call) >= 0, #call)

/* Rank N is both a server and the home of its share of the clients. */
int main(void)
{
    vb_ctx *ctx;
    vb_group *group;
    vb_listener *listener;
    vb_ep *ep;
    int ports[SERVERS];
    MUST(vb_open(VB_OPTIONS(.queues = "S,256,256"), &ctx));
    MUST(vb_listen(ctx, ":0", NULL, &listener));
    MUST(vb_group_join(ctx, NULL, &group));
    check(vb_group_size(group) == SERVERS, "run it as 16 ranks");
    int port = vb_listener_port(listener), rank = vb_group_rank(group);
    MUST(vb_all_gather(group, &port, ports, sizeof port, NULL));

    for (int client = 0; client < CLIENTS / SERVERS; client++) {
        char target[32];
        snprintf(target, sizeof target, "127.0.0.1:%d", ports[(rank + client) % SERVERS]);
        MUST(vb_connect(ctx, target, VB_EP_OPTIONS(.flags = VB_ASYNC), &ep));
    }
    for (int greeted = 0, served = 0; greeted + served < 2 * CLIENTS / SERVERS;) {
        vb_event event;
        check(vb_poll(ctx, &event, 1, PATIENCE_MS) == 1, "nothing happens");
        check(!event.status, vb_ep_error(event.ep));
        greeted += event.kind == VB_EV_MESSAGE;
        served += event.kind == VB_EV_REQUEST;
        if (event.kind == VB_EV_REQUEST) {
            MUST(vb_accept(listener, NULL, &ep));
            MUST(vb_send(ep, "welcome", 7, NULL));
        }
    }
    MUST(vb_barrier(group, NULL));
    MUST(vb_close(ctx));
    return 0;
}
