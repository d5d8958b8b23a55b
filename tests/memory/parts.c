/* Regions above max_mr_size. These tests run on node-a of small-regions.yaml. */
#include "owner.h"
#include "spy.h"
#include "support/mix.h"

#define PART_BYTES (64 * KIB) /* on node-b; node-a's are 256 KiB */
#define STRIPING VB_OPTIONS(.zero_copy_bytes = 16 * KIB, .stripe_bytes = 48 * KIB)

TEST(whole_regions_are_put_and_got_on_cards_with_different_limits)
{
    struct client client;
    client_start(&client, "node-b");
    expect_whole_transfers(&client, 1);
    await_traffic_on(&client, "mlx5_0");
    await_traffic_on(&client, "mlx5_1");
    expect_whole_transfers(&client, 10);
    client_finish(&client);
}

/* Both ends of a pair are here, so the test can see where the parts of either begin. */
TEST(small_operations_work_on_both_sides_of_each_boundary_and_across_it)
{
    struct pair pair;
    pair_connect(&pair);
    struct region far = region_alloc(pair.server.ctx, 2 * MIB, MEM_ALL);
    struct region near = region_alloc(pair.client.ctx, 2 * MIB, 0);
    const vb_op *op = VB_OP(.mem = near.mem);
    size_t first = PART_BYTES - (uintptr_t)far.bytes % PART_BYTES;
    uint8_t *edge = near.bytes + 512 * KIB - (uintptr_t)near.bytes % (256 * KIB);
    for (size_t at = first; at + 4 * KIB <= 2 * MIB; at += PART_BYTES) {
        for (size_t len = 2; len <= 8 * KIB; len *= 64) {
            uint8_t *local = edge - len / 4 - 1;
            fill(local, len, at + len);
            OK(vb_put(pair.client.ep, local, len, far.key, at - len / 2, op));
            memset(local, 0, len);
            OK(vb_get(pair.client.ep, local, len, far.key, at - len / 2, op));
            verify(local, len, at + len);
            verify(far.bytes + at - len / 2, len, at + len);
        }
        for (size_t word = at - 8; word <= at && cards_can(VB_CAN_ATOMICS); word += 8) {
            uint64_t before, old, after;
            memcpy(&before, far.bytes + word, sizeof before);
            OK(vb_fetch_add(pair.client.ep, 5, &old, far.key, word, NULL));
            CHECK(old == before);
            OK(vb_compare_swap(pair.client.ep, before + 5, word, &old, far.key, word, NULL));
            memcpy(&after, far.bytes + word, sizeof after);
            CHECK(after == word);
        }
    }
    pair_close(&pair);
}

TEST(messages_of_every_form_cross_the_boundaries_of_both_ends)
{
    struct pair pair;
    pair_connect(&pair);
    struct region from = region_alloc(pair.client.ctx, 2 * MIB, 0);
    struct region to = region_alloc(pair.server.ctx, 2 * MIB, 0);
    uint8_t *edge = from.bytes + 512 * KIB - (uintptr_t)from.bytes % (256 * KIB);
    const size_t lens[] = {40 * KIB, 256 * KIB, MIB + 1};
    for (unsigned variant = 0; variant < FORMS * FORMS * COUNT(lens); variant++) {
        struct buffer out, in;
        size_t len = lens[variant / FORMS / FORMS];
        present(&out, variant % FORMS, edge - 20 * KIB - 1, len, from.mem);
        present(&in, variant / FORMS % FORMS, to.bytes + variant * 33333, len, to.mem);
        fill(edge - 20 * KIB - 1, len, variant);
        out.op.flags |= VB_ASYNC | VB_QUIET;
        in.op.flags |= VB_ASYNC;
        OK(vb_send(pair.client.ep, out.buf, out.len, &out.op));
        OK(vb_recv(pair.server.ep, in.buf, in.len, NULL, &in.op));
        CHECK_EQ(AWAIT(&pair.server, VB_EV_DONE).len, len);
        verify(to.bytes + variant * 33333, len, variant);
        OK(vb_flush(pair.client.ep, ASYNC));
        AWAIT(&pair.client, VB_EV_DONE);
    }
    pair_close(&pair);
}

TEST(an_rkey_is_read_once_and_more_regions_than_are_remembered_still_work)
{
    struct pair pair;
    count_reads();
    pair_connect(&pair);
    struct region regions[300];
    uint8_t *bytes = allocate(MIB + COUNT(regions));
    for (size_t i = 0; i < COUNT(regions); i++) {
        OK(vb_mem_register(pair.server.ctx, bytes + i, 400 * KIB,
                           VB_MEM_OPTIONS(.flags = VB_MEM_GET), &regions[i].mem));
        regions[i].key = vb_mem_key(regions[i].mem, NULL);
        bytes[300 * KIB + i] = i;
    }
    for (size_t i = 0; i < 2 * COUNT(regions); i++) {
        uint8_t byte;
        const void *key = regions[i % COUNT(regions)].key;
        OK(vb_get(pair.client.ep, &byte, 1, key, 300 * KIB, NULL));
        unsigned before = reads_posted();
        OK(vb_get(pair.client.ep, &byte, 1, key, 300 * KIB, NULL));
        CHECK_EQ(reads_posted(), before + 1);
        CHECK_EQ(byte, (uint8_t)(i % COUNT(regions)));
    }
    pair_close(&pair);
    free(bytes);
}

TEST(the_key_of_a_freed_region_in_parts_fails_its_endpoint)
{
    struct client client;
    client_start(&client, "node-b");
    free_owned(&client);
    /* iWARP only breaks the connection, without saying why. */
    int rc = vb_get(client.end.ep, client.local.bytes, 8, client.key, MIB, NULL);
    CHECK(rc == VB_EACCESS || rc == VB_EPEER);
    CHECK_CONTAINS(vb_ep_error(client.end.ep), "key");
    vb_close(client.end.ctx);
    peer_join(client.owner);
}

TEST(a_region_whose_part_cannot_be_pinned_leaves_nothing_behind)
{
    vb_ctx *ctx;
    vb_mem *mem;
    OK(vb_open(NULL, &ctx));
    /* Each card has four or five parts, and a table. */
    for (int call = 1; call <= 10; call++) {
        fault("fail-call ibv_reg_mr %d", call);
        FAILS(vb_mem_alloc(ctx, MIB, VB_MEM_OPTIONS(.flags = MEM_ALL), &mem), VB_ELIMIT);
        CHECK_EQ(use_of("mlx5_0").pinned_bytes + use_of("mlx5_1").pinned_bytes, 0);
    }
    OK(vb_close(ctx));
}

ROLE(mixer_with_small_regions)
{
    struct end end = serve(STRIPING);
    mix_finish(mix_start(end.ctx, end.ep, 2 * test_seed() + 1, 600 * KIB));
}

TEST(a_verified_stream_on_regions_in_parts_outlives_a_card)
{
    struct peer *peer = peer_start_on("node-b", mixer_with_small_regions);
    struct end end = dial(peer, STRIPING);
    struct mix *mix = mix_start(end.ctx, end.ep, 2 * test_seed(), 600 * KIB);
    for (int half = 1; half <= 2; half++) {
        while (mix_progress(mix) < half * 500u) {
            mix_poll(mix);
            if (mix_is_over(mix))
                FAIL("the stream ended: %s", vb_ep_error(end.ep));
        }
        if (half == 1)
            fault("device-remove node-a/%s", info_of(end.ep)->rails->device);
    }
    mix_stop(mix);
    mix_finish(mix);
    peer_join(peer);
    fault("clear");
}
