/* Keeping connections alive: keep-alives, and recovery after the listener has closed. */
#include "support/support.h"

#include "connect/control.h"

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
