/* Keeping connections alive: keep-alives, recovery after the listener has closed, and in crowds. */
#include "support/support.h"

#include "connect/control.h"

#include <signal.h>

static atomic_uint pings;

__typeof__(vbi_control_send) __real_vbi_control_send, __wrap_vbi_control_send;

void __wrap_vbi_control_send(struct vbi_control *control, struct vbi_ud_address *destination,
                             uint32_t mtu, const struct vbi_message *message)
{
    pings += message->type == VBI_MSG_PING;
    __real_vbi_control_send(control, destination, mtu, message);
}

/* The pings of both ends within @span_ms, in which they exchange messages or only poll. */
static unsigned pings_within(struct pair *pair, int span_ms, bool has_traffic)
{
    unsigned before = pings;
    for (int64_t end = vbi_now() + span_ms * VBI_MS; vbi_now() < end;) {
        if (has_traffic)
            expect_working(pair);
        OK(vb_poll(pair->client.ctx, &(vb_event){0}, 1, 1));
    }
    return pings - before;
}

TEST(traffic_counts_as_a_keep_alive)
{
    struct pair pair;
    pair_connect_with(&pair,
                      (struct pair_options){.context = VB_OPTIONS(.timeout_ms = 1000, .rails = 1)});
    while (!pings_within(&pair, 10, false))
        continue;
    /* Three intervals of keep-alives. A stall of this process is a pause in the traffic too. */
    for (int tries = 0; pings_within(&pair, 750, true); tries++)
        CHECK(tries < 10);
    while (!pings_within(&pair, 10, false))
        continue;
    pair_close(&pair);
}

static void await_rails(struct end *end)
{
    while (!info_of(end->ep)->rails->next)
        expect_echo(end->ep, 100, 1);
}

ROLE(server_that_stops_listening)
{
    struct end end = serve(NULL);
    OK(vb_listener_close(end.listener));
    peer_barrier(parent);
    FAILS(echo(end.ep), VB_ECLOSED);
    OK(vb_close(end.ctx));
}

ROLE(successor_at_the_port)
{
    struct end end = {0};
    OK(vb_open(NULL, &end.ctx));
    OK(vb_listen(end.ctx, target_of("", peer_recv(parent)), NULL, &end.listener));
    peer_barrier(parent);
    peer_barrier(parent);
    FAILS(vb_accept(end.listener, ASYNC, &end.ep), VB_EAGAIN);
    OK(vb_close(end.ctx));
}

static void outlast_the_listener(bool has_successor)
{
    struct peer *server = peer_start_on("node-b", server_that_stops_listening);
    struct peer *successor = has_successor ? peer_start_on("node-b", successor_at_the_port) : NULL;
    struct end end = {0};
    uint64_t port = peer_recv(server);
    OK(vb_open(NULL, &end.ctx));
    OK(vb_connect(end.ctx, target_of("node-b", port), NULL, &end.ep));
    peer_barrier(server);
    if (successor) {
        peer_send(successor, port);
        peer_barrier(successor);
    }
    for (unsigned round = 1; round <= 2; round++) {
        await_rails(&end);
        fault("port-down node-a/card0:%u", info_of(end.ep)->rails->port);
        while (info_of(end.ep)->recoveries < round)
            expect_echo(end.ep, 100, 2);
        expect_echo(end.ep, 100, 3);
        fault("clear");
    }
    OK(vb_close(end.ctx));
    peer_join(server);
    if (successor) {
        peer_barrier(successor);
        peer_join(successor);
    }
}

TEST(rails_and_recovery_outlast_the_listener)
{
    outlast_the_listener(false);
}

TEST(and_also_if_another_process_has_taken_its_port)
{
    outlast_the_listener(true);
}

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
    OK(vb_open(VB_OPTIONS(.timeout_ms = 3000), &ctx));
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
