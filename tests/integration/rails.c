/* Several rails, and rails that fail. These tests run on node-a of the cluster topology. */
#include "support/mix.h"
#include "support/support.h"

#include <signal.h>

#define STRIPING VB_OPTIONS(.zero_copy_bytes = 16 * KIB, .stripe_bytes = 16 * KIB)
#define MIX_BYTES (128 * KIB)

static unsigned rail_count(vb_ep *ep)
{
    unsigned count = 0;
    for (const vb_rail *rail = info_of(ep)->rails; rail; rail = rail->next)
        count++;
    return count;
}

/* What the rail on @port has carried since it came up; 0 while it is down. */
static uint64_t bytes_on(vb_ep *ep, unsigned port)
{
    for (const vb_rail *rail = info_of(ep)->rails; rail; rail = rail->next)
        if (rail->port == port)
            return rail->bytes;
    return 0;
}

ROLE(owner_on_two_rails)
{
    struct end end = serve(NULL);
    struct region region = region_alloc(end.ctx, 2 * MIB, MEM_ALL);
    send_key(end.ep, region.mem);
    while (vb_recv(end.ep, NULL, 0, NULL, NULL) == 0)
        OK(vb_send(end.ep, region.bytes, 2 * MIB, VB_OP(.mem = region.mem)));
    OK(vb_close(end.ctx));
}

static void expect_striped(vb_ep *ep, uint64_t before[2], uint64_t bytes)
{
    for (unsigned port = 1; port <= 2; port++) {
        CHECK_RANGE(bytes_on(ep, port) - before[port - 1], bytes / 8, bytes);
        before[port - 1] = bytes_on(ep, port);
    }
}

TEST(large_puts_gets_and_messages_stripe_over_both_rails)
{
    uint8_t key[VB_KEY_MAX];
    struct peer *owner = peer_start_on("node-b", owner_on_two_rails);
    struct end end = dial(owner, NULL);
    struct region local = region_alloc(end.ctx, 2 * MIB, 0);
    const vb_op *op = VB_OP(.mem = local.mem);
    recv_key(end.ep, key);
    while (rail_count(end.ep) < 2)
        OK(vb_get(end.ep, local.bytes, 2 * MIB, key, 0, op));

    uint64_t before[] = {bytes_on(end.ep, 1), bytes_on(end.ep, 2)};
    fill(local.bytes, 2 * MIB, 1);
    OK(vb_put(end.ep, local.bytes, 2 * MIB, key, 0, op));
    expect_striped(end.ep, before, 2 * MIB);
    for (int as_message = 0; as_message < 2; as_message++) {
        memset(local.bytes, 0, 2 * MIB);
        if (as_message)
            send_tagged(end.ep, 0, 0);
        OK(as_message ? vb_recv(end.ep, local.bytes, 2 * MIB, NULL, op)
                      : vb_get(end.ep, local.bytes, 2 * MIB, key, 0, op));
        verify(local.bytes, 2 * MIB, 1);
        expect_striped(end.ep, before, 2 * MIB);
    }
    /* Less than a stripe for each rail is still shared out. */
    OK(vb_get(end.ep, local.bytes, 256 * KIB + 1, key, 0, op));
    expect_striped(end.ep, before, 256 * KIB + 1);
    verify(local.bytes, 2 * MIB, 1);
    OK(vb_close(end.ctx));
    peer_join(owner);
}

#define SLICED_BYTES (6 * MIB + 1)

ROLE(receiver_of_long_messages)
{
    struct end end = serve(NULL);
    while (rail_count(end.ep) < 2)
        sleep_ms(1);
    peer_barrier(parent);
    for (uint64_t tag = 0; tag < 2; tag++)
        recv_tagged(end.ep, SLICED_BYTES, tag);
    send_tagged(end.ep, 0, 0);
    OK(vb_close(end.ctx));
}

TEST(a_long_unregistered_message_uses_both_rails_and_outlives_one)
{
    struct peer *receiver = peer_start_on("node-b", receiver_of_long_messages);
    struct end end = dial(receiver, NULL);
    while (rail_count(end.ep) < 2)
        expect_no_event(&end);
    peer_barrier(receiver);
    send_tagged(end.ep, SLICED_BYTES, 0);
    CHECK(bytes_on(end.ep, 1) && bytes_on(end.ep, 2));
    void *bytes = filled(SLICED_BYTES, 1);
    OK(vb_send(end.ep, bytes, SLICED_BYTES, ASYNC));
    fault("port-down node-b/mlx5_0:%u", info_of(end.ep)->rails->next->port);
    AWAIT(&end, VB_EV_DONE);
    recv_tagged(end.ep, 0, 0);
    fault("clear");
    OK(vb_close(end.ctx));
    peer_join(receiver);
    free(bytes);
}

ROLE(mixer_on_two_rails)
{
    struct end end = serve(STRIPING);
    mix_finish(mix_start(end.ctx, end.ep, 2 * test_seed() + 1, MIX_BYTES));
}

struct stream {
    struct peer *peer;
    struct end end;
    struct mix *mix;
};

static struct stream stream_start(void)
{
    struct stream stream = {.peer = peer_start_on("node-b", mixer_on_two_rails)};
    stream.end = dial(stream.peer, STRIPING);
    stream.mix = mix_start(stream.end.ctx, stream.end.ep, 2 * test_seed(), MIX_BYTES);
    return stream;
}

static void poll_stream(struct stream *stream)
{
    mix_poll(stream->mix);
    if (mix_is_over(stream->mix))
        FAIL("the stream ended: %s", vb_ep_error(stream->end.ep));
}

static void advance(struct stream *stream, uint64_t operations)
{
    for (uint64_t goal = mix_progress(stream->mix) + operations; mix_progress(stream->mix) < goal;)
        poll_stream(stream);
}

static void await_both_rails_in_use(struct stream *stream)
{
    while (bytes_on(stream->end.ep, 1) < MIX_BYTES || bytes_on(stream->end.ep, 2) < MIX_BYTES)
        poll_stream(stream);
}

static void stream_finish(struct stream *stream)
{
    mix_stop(stream->mix);
    mix_finish(stream->mix);
    peer_join(stream->peer);
}

TEST(a_verified_stream_goes_on_while_each_rail_goes_down_and_up)
{
    struct stream stream = stream_start();
    size_t flaps = 2 * scaled(0, 2, 100);
    for (size_t flap = 0; flap < flaps; flap++) {
        const char *host = flap / 2 % 2 ? "node-a" : "node-b";
        unsigned port = flap % 2 + 1;
        allow_seconds(60);
        await_both_rails_in_use(&stream);
        fault("port-down %s/mlx5_0:%u", host, port);
        while (bytes_on(stream.end.ep, port))
            poll_stream(&stream);
        advance(&stream, 200);
        fault("port-up %s/mlx5_0:%u", host, port);
    }
    await_both_rails_in_use(&stream);
    CHECK(info_of(stream.end.ep)->recoveries >= flaps / 2);
    stream_finish(&stream);
}

static void set_ports(const char *state)
{
    for (unsigned port = 1; port <= 2; port++)
        fault("port-%s node-b/mlx5_0:%u", state, port);
}

static void *raise_ports_later(void *unused)
{
    sleep_ms(900); /* longer than the cards' retries */
    set_ports("up");
    return unused;
}

TEST(a_verified_stream_waits_for_a_port_that_returns_within_the_deadline)
{
    struct stream stream = stream_start();
    await_both_rails_in_use(&stream);
    set_ports("down");
    pthread_t raiser = thread_start(raise_ports_later, NULL);
    advance(&stream, 1000);
    thread_join(raiser);
    await_both_rails_in_use(&stream);
    stream_finish(&stream);
}

TEST(a_verified_stream_survives_lost_repeated_and_late_packets)
{
    struct stream stream = stream_start();
    fault("loss 0.2%%");
    fault("duplicate 2%%");
    fault("reorder 2%%");
    advance(&stream, scaled(0, 300, 3000));
    fault("clear");
    stream_finish(&stream);
}

TEST(an_atomic_whose_path_fails_is_in_doubt_and_is_never_repeated)
{
    uint8_t key[VB_KEY_MAX];
    uint64_t word;
    struct peer *owner = peer_start_on("node-b", owner_on_two_rails);
    struct end end = dial(owner, NULL);
    recv_key(end.ep, key);
    OK(vb_fetch_add(end.ep, 1, NULL, key, 0, NULL));
    peer_suspend(owner); /* Or it would report its port down before the atomic is posted. */
    fault("port-down node-b/mlx5_0:%u", info_of(end.ep)->rails->port);
    OK(vb_fetch_add(end.ep, 10, NULL, key, 0, ASYNC));
    peer_signal(owner, SIGCONT);
    AWAIT_STATUS(&end, VB_EV_DONE, VB_EINDOUBT);
    CHECK_CONTAINS(vb_ep_error(end.ep), "node-b");
    OK(vb_fetch_add(end.ep, 100, &word, key, 0, NULL));
    CHECK_EQ(word, 1);
    fault("clear");
    OK(vb_close(end.ctx));
    peer_join(owner);
}

/* With no traffic and no keep-alive due, only the card's async event reports the failure. */
TEST(every_context_that_shares_a_card_hears_that_a_port_is_down)
{
    struct peer *owners[4];
    struct end ends[COUNT(owners)] = {0};
    uint8_t key[VB_KEY_MAX];
    setenv("VERBENA_TIMEOUT_MS", "600000", 1);
    for (size_t i = 0; i < COUNT(owners); i++) {
        owners[i] = peer_start_on("node-b", owner_on_two_rails);
        ends[i] = dial(owners[i], VB_OPTIONS(.share = ends[0].ctx));
        recv_key(ends[i].ep, key);
        while (rail_count(ends[i].ep) < 2)
            expect_no_event(&ends[i]);
    }
    fault("port-down node-a/mlx5_0:2");
    for (size_t i = 0; i < COUNT(owners); i++)
        while (rail_count(ends[i].ep) > 1)
            expect_no_event(&ends[i]);
    fault("clear");
    for (size_t i = 0; i < COUNT(owners); i++) {
        OK(vb_close(ends[i].ctx));
        peer_join(owners[i]);
    }
}
