/* XRC with far more peers than buffers. It runs on the host `near` of hosts.yaml. */
#include "support/support.h"

enum {
    SHORT_BYTES = 24,
    LONG_BYTES = 3000,
    CROWD = 200,
    BURST = 4, /* no more than the fewest credits */
};

#define SMALL_QUEUES "X,256,32:X,4096,16"
#define QUIETLY VB_OP(.flags = VB_ASYNC | VB_QUIET)

static vb_ep **accept_all(vb_ctx **ctx, size_t *count)
{
    vb_listener *listener;
    allow_seconds(200);
    OK(vb_open(NULL, ctx));
    OK(vb_listen(*ctx, ":0", NULL, &listener));
    peer_send(parent, vb_listener_port(listener));
    *count = peer_recv(parent);
    vb_ep **eps = allocate(*count * sizeof(vb_ep *));
    for (size_t i = 0; i < *count; i++)
        OK(vb_accept(listener, NULL, &eps[i]));
    return eps;
}

static vb_ep **connect_all(vb_ctx *ctx, struct peer *peer, size_t count)
{
    const char *target = target_of(peer_host(peer), peer_recv(peer));
    vb_ep **eps = allocate(count * sizeof(vb_ep *));
    peer_send(peer, count);
    for (size_t i = 0; i < count; i++) {
        OK(vb_connect(ctx, target, NULL, &eps[i]));
        const vb_ep_info *info = info_of(eps[i]);
        if (info->queues[0] != 'X')
            FAIL("connection %zu is by %s, without XRC: %s", i + 1, info->method, info->notes);
    }
    return eps;
}

static size_t length_of(size_t endpoint, unsigned message)
{
    return (endpoint + message) % BURST ? SHORT_BYTES : LONG_BYTES;
}

static void send_bursts(vb_ep **eps, size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (unsigned j = 0; j < BURST; j++)
            send_tagged(eps[i], length_of(i, j), i * BURST + j);
}

static void receive_bursts(vb_ep **eps, size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (unsigned j = 0; j < BURST; j++)
            recv_tagged(eps[i], length_of(i, j), i * BURST + j);
}

ROLE(server)
{
    vb_ctx *ctx;
    size_t count;
    vb_ep **eps = accept_all(&ctx, &count);
    receive_bursts(eps, count);
    send_bursts(eps, count);
    for (size_t i = 0; i < count; i++) {
        CHECK_EQ(info_of(eps[i])->queues[0], 'X');
        recv_tagged(eps[i], i % 64 ? SHORT_BYTES : LARGE_BYTES, i);
    }
    peer_barrier(parent);
    OK(vb_close(ctx));
    free(eps);
}

static void talk_on(size_t count, const char *host)
{
    vb_ctx *ctx;
    struct peer *peer = peer_start_on(host, server);
    allow_seconds(200);
    OK(vb_open(NULL, &ctx));
    vb_ep **eps = connect_all(ctx, peer, count);
    send_bursts(eps, count);
    receive_bursts(eps, count);
    for (size_t i = 0; i < count; i++) {
        send_tagged(eps[i], i % 64 ? SHORT_BYTES : LARGE_BYTES, i);
        CHECK_EQ(info_of(eps[i])->recoveries, 0);
    }
    OK(vb_flush(eps[count - 1], NULL));
    peer_barrier(peer);
    OK(vb_close(ctx));
    peer_join(peer);
    free(eps);
}

TEST(a_thousand_peers_all_get_xrc)
{
    talk_on(1000, "far");
}

/* One end has the memory to keep every promise, and the other has not. */
TEST(four_thousand_endpoints_with_xrc_all_carry_traffic)
{
    talk_on(4096, "roomy");
}

ROLE(busy_server)
{
    vb_ctx *ctx;
    size_t count;
    vb_ep **eps = accept_all(&ctx, &count);
    peer_barrier(parent);
    peer_recv(parent);
    receive_bursts(eps, count);
    OK(vb_close(ctx));
    free(eps);
}

ROLE(neighbour)
{
    struct end end = serve(NULL);
    CHECK_EQ(echo(end.ep), VB_ECLOSED);
    OK(vb_close(end.ctx));
}

struct host {
    struct peer *busy, *neighbour;
    struct end end; /* to the neighbour */
    vb_ep **crowd;
};

/* Two processes of one job, so that we reach both through one queue pair. */
static struct host start_host(void)
{
    make_rendezvous();
    setenv("VERBENA_JOB_KEY", "crowd", 1);
    setenv("VERBENA_QUEUES", SMALL_QUEUES, 1);
    struct host host = {.busy = peer_start_on("roomy", busy_server),
                        .neighbour = peer_start_on("roomy", neighbour)};
    host.end = dial(host.neighbour, NULL);
    host.crowd = connect_all(host.end.ctx, host.busy, CROWD);
    peer_barrier(host.busy);
    return host;
}

TEST(a_peer_that_makes_no_call_does_not_hold_up_its_neighbour)
{
    struct host host = start_host();
    send_bursts(host.crowd, CROWD);
    expect_echo(host.end.ep, SHORT_BYTES, 1);
    CHECK_EQ(info_of(host.end.ep)->recoveries, 0);
    peer_send(host.busy, 0);
    OK(vb_close(host.end.ctx));
    peer_join(host.busy);
    peer_join(host.neighbour);
    free(host.crowd);
}

TEST(a_suspended_peer_holds_up_its_neighbour_only_until_it_is_given_up)
{
    /* The neighbour's pings wait while the crowd is redialled, and half of this ends its rail. */
    setenv("VERBENA_TIMEOUT_MS", "4000", 1);
    struct host host = start_host();
    peer_suspend(host.busy);
    /* More than its queue has buffers for, and few enough to go inline at once. */
    for (size_t i = 0; i < CROWD; i++)
        OK(vb_send(host.crowd[i], "x", 1, QUIETLY));
    expect_echo(host.end.ep, SHORT_BYTES, 1);
    CHECK_EQ(info_of(host.end.ep)->recoveries, 1);
    FAILS(vb_recv(host.crowd[0], NULL, 0, NULL, NULL), VB_EPEER);
    OK(vb_ep_close(host.end.ep, NULL));
    peer_join(host.neighbour);
    vb_close(host.end.ctx);
    peer_kill(host.busy);
    free(host.crowd);
}
