/* Losing one card of two. These tests run on node-a of two-cards.yaml. */
#include "support/mix.h"
#include "support/support.h"

#define STRIPING VB_OPTIONS(.zero_copy_bytes = 16 * KIB, .stripe_bytes = 16 * KIB)
#define MIX_BYTES (128 * KIB)

ROLE(mixer_with_two_cards)
{
    struct end end = serve(STRIPING);
    mix_finish(mix_start(end.ctx, end.ep, 2 * test_seed() + 1, MIX_BYTES));
}

static void advance(struct mix *mix, vb_ep *ep)
{
    for (uint64_t goal = mix_progress(mix) + 1000; mix_progress(mix) < goal;) {
        mix_poll(mix);
        if (mix_is_over(mix))
            FAIL("the stream ended: %s", vb_ep_error(ep));
    }
}

static void expect_stream_to_outlive(const char *card)
{
    struct peer *peer = peer_start_on("node-b", mixer_with_two_cards);
    struct end end = dial(peer, STRIPING);
    struct mix *mix = mix_start(end.ctx, end.ep, 2 * test_seed(), MIX_BYTES);
    advance(mix, end.ep);
    fault("device-remove %s", card);
    advance(mix, end.ep);
    mix_stop(mix);
    mix_finish(mix);
    peer_join(peer);
    fault("clear");
}

TEST(a_verified_stream_outlives_any_one_card)
{
    const char *cards[] = {"node-a/mlx5_0", "node-a/mlx5_1", "node-b/mlx5_0", "node-b/mlx5_1"};
    for (size_t i = 0; i < COUNT(cards); i++)
        expect_stream_to_outlive(cards[i]);
}

TEST(a_context_that_has_lost_a_card_still_registers_and_connects)
{
    struct pair pair;
    pair_connect(&pair);
    fault("device-remove node-a/%s", info_of(pair.client.ep)->rails->device);
    region_alloc(pair.client.ctx, MIB, MEM_ALL);
    OK(vb_connect(pair.client.ctx, pair.target, NULL, &pair.client.ep));
    OK(vb_accept(pair.server.listener, NULL, &pair.server.ep));
    expect_working(&pair);
    pair_close(&pair);
    fault("clear");
}
