/* Cards that are down at vb_open(). These tests run on node-a of standby.yaml. */
#include "owner.h"
#include "spy.h"

static void set_second_cards(const char *state)
{
    fault("port-%s node-a/mlx5_1:1", state);
    fault("port-%s node-b/mlx5_1:1", state);
}

static void start_with_second_cards_down(struct client *client)
{
    fault("clear");
    set_second_cards("down");
    client_start(client, "node-b");
}

TEST(memory_is_pinned_on_a_card_that_was_down_only_once_a_rail_needs_it)
{
    struct client client;
    start_with_second_cards_down(&client);
    expect_whole_transfers(&client, 1);
    CHECK_EQ(registrations_of(client.local.bytes), 1);
    CHECK_RANGE(pinned_by_owner(&client, 1), 0, OWNED_BYTES / 4);

    set_second_cards("up");
    await_traffic_on(&client, "mlx5_1");
    CHECK_EQ(registrations_of(client.local.bytes), 2);
    CHECK(pinned_by_owner(&client, 1) >= OWNED_BYTES);
    expect_whole_transfers(&client, 10);
    client_finish(&client);
}

TEST(puts_in_flight_and_atomics_move_to_a_card_that_was_down_when_the_key_was_made)
{
    struct client client;
    start_with_second_cards_down(&client);
    uint8_t *bytes = client.local.bytes;
    fill(bytes, OWNED_BYTES, 7);
    fault("port-down node-a/mlx5_0:1");
    /* So many copies that they hold all the buffers of the connection. */
    for (size_t at = 0; at < OWNED_BYTES; at += 4 * KIB)
        OK(vb_put(client.end.ep, bytes + at,
                  at + 4 * KIB < OWNED_BYTES ? 4 * KIB : OWNED_BYTES - at, client.key, at,
                  VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    set_second_cards("up");
    expect_owner_has(&client, 7);
    CHECK_STR(info_of(client.end.ep)->rails->device, "mlx5_1");
    uint64_t old;
    OK(vb_fetch_add(client.end.ep, 0, &old, client.key, 2 * MIB, NULL));
    CHECK_MEM(&old, bytes + 2 * MIB, sizeof old);
    client_finish(&client);
}

TEST(a_card_that_is_down_takes_no_memlock_and_without_enough_it_stays_unused)
{
    struct client client;
    start_with_second_cards_down(&client);
    struct region large = region_alloc(client.end.ctx, 10 * MIB, MEM_ALL);
    set_second_cards("up");
    vb_ep *ep;
    const char *target = target_of("127.2.0.2", client.port);
    do /* until the context has heard that the port is up */
        CHECK(vb_connect(client.end.ctx, target, VB_EP_OPTIONS(.ports = "mlx5_1"), &ep) < 0);
    while (!strstr(vb_error(), "the memlock limit is"));
    expect_whole_transfers(&client, 10);
    CHECK(!info_of(client.end.ep)->rails->next);
    CHECK_EQ(registrations_of(client.local.bytes), 1);

    OK(vb_mem_free(large.mem));
    await_traffic_on(&client, "mlx5_1");
    client_finish(&client);
}

TEST(a_slow_pinning_on_a_card_that_came_up_loses_no_peer)
{
    struct client client;
    int timeout_ms = shorten_timeout();
    start_with_second_cards_down(&client);
    slow_down_registrations("mlx5_1", OWNED_BYTES, timeout_ms * 3 / 2);
    set_second_cards("up");
    await_traffic_on(&client, "mlx5_1");
    expect_whole_transfers(&client, 1);
    client_finish(&client);
}

TEST(a_key_is_as_long_with_a_card_down_as_with_all_up)
{
    size_t lens[2];
    for (int is_up = 0; is_up < 2; is_up++) {
        vb_ctx *ctx;
        set_second_cards(is_up ? "up" : "down");
        OK(vb_open(NULL, &ctx));
        vb_mem_key(region_alloc(ctx, MIB, MEM_ALL).mem, &lens[is_up]);
        OK(vb_close(ctx));
    }
    CHECK_EQ(lens[0], lens[1]);
}

static void await_first_rail_on(struct client *client, const char *name)
{
    while (strcmp(info_of(client->end.ep)->rails->device, name) != 0)
        OK(vb_poll(client->end.ctx, &(vb_event){0}, 1, 1));
}

TEST(a_card_that_was_down_takes_over_with_fewer_buffers_if_memlock_is_short)
{
    struct client client;
    start_with_second_cards_down(&client);
    region_alloc(client.end.ctx, 4 * MIB, MEM_ALL);
    set_second_cards("up");
    fault("port-down node-a/mlx5_0:1");
    /* A put that began before this would use the last memlock for buffers on the first card. */
    await_first_rail_on(&client, "mlx5_1");
    expect_whole_transfers(&client, 3);
    client_finish(&client);
}

TEST(a_failover_that_fails_for_want_of_memlock_says_so)
{
    struct client client;
    shorten_timeout();
    start_with_second_cards_down(&client);
    region_alloc(client.end.ctx, 10 * MIB, MEM_ALL);
    set_second_cards("up");
    fault("port-down node-a/mlx5_0:1");
    FAILS(vb_recv(client.end.ep, client.local.bytes, 8, NULL, NULL), VB_EPEER);
    CHECK_CONTAINS(vb_error(), "the memlock limit is");
    vb_ep_close(client.end.ep, VB_OP(.flags = VB_ABORT));
    OK(vb_close(client.end.ctx));
    peer_join(client.owner);
}
