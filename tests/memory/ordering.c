/* Relaxed ordering. These tests need one InfiniBand or RoCE card. */
#include "spy.h"

static void expect_relaxed(const char *setting, bool own_buffers, bool for_gets, bool for_puts)
{
    struct pair pair;
    if (setting)
        setenv("VERBENA_RELAXED_ORDERING", setting, 1);
    pair_connect(&pair);
    CHECK_EQ(relaxed_registrations() > 0, own_buffers);
    vb_ctx *ctx = pair.server.ctx;
    CHECK_EQ(relaxed_registrations_of(region_alloc(ctx, KIB, 0).bytes), for_gets);
    CHECK_EQ(relaxed_registrations_of(region_alloc(ctx, KIB, VB_MEM_GET).bytes), for_gets);
    CHECK_EQ(relaxed_registrations_of(region_alloc(ctx, KIB, VB_MEM_PUT).bytes), for_puts);
    CHECK_EQ(relaxed_registrations_of(region_alloc(ctx, KIB, MEM_ALL).bytes), false);
    expect_working(&pair);
    pair_close(&pair);
}

TEST(by_default_only_memory_that_peers_cannot_put_to_is_relaxed)
{
    expect_relaxed(NULL, true, true, false);
}

TEST(the_setting_relaxes_puts_too_but_never_atomics)
{
    expect_relaxed("1", true, true, true);
}

TEST(the_setting_can_turn_relaxed_ordering_off)
{
    expect_relaxed("0", false, false, false);
}

/* An acknowledgement does not show that a write is in memory, and a later one could pass it. */
TEST(a_flush_reads_back_after_a_relaxed_put_and_only_then)
{
    struct pair pair;
    setenv("VERBENA_RELAXED_ORDERING", "1", 1);
    count_reads();
    pair_connect(&pair);
    for (unsigned is_relaxed = 0; is_relaxed < 2; is_relaxed++) {
        struct region far = region_alloc(pair.server.ctx, 8, is_relaxed ? VB_MEM_PUT : MEM_ALL);
        OK(vb_flush(pair.client.ep, NULL));
        for (uint64_t value = 1; value < 20; value++) {
            unsigned before = reads_posted();
            OK(vb_put(pair.client.ep, &value, sizeof value, far.key, 0, NULL));
            OK(vb_flush(pair.client.ep, NULL));
            CHECK_EQ(reads_posted() - before, is_relaxed);
            CHECK_MEM(far.bytes, &value, sizeof value);
        }
    }
    pair_close(&pair);
}
