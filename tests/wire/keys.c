/* The keys of a fabric with a wire. */
#include "verbs/fixture.h"

enum {
    KEYS = 4096
};

static uint32_t keys[KEYS];
static char memory[64];

/* Each takes the record that the last one left, where a counter would show most. */
static void register_in_turn(struct device *device)
{
    register_mr(device, memory, sizeof memory, ALL_ACCESS);
    for (unsigned i = 0; i < KEYS; i++) {
        struct ibv_mr *mr = ibv_reg_mr(device->pd, memory, sizeof memory, ALL_ACCESS);
        CHECK(mr);
        keys[i] = mr->rkey;
        CHECK_EQ(ibv_dereg_mr(mr), 0);
    }
}

static int compare_keys(const void *a, const void *b)
{
    uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;
    return (first > second) - (first < second);
}

TEST(every_bit_changes_at_random_from_one_key_to_the_next)
{
    register_in_turn(device_open(0));
    for (unsigned bit = 0; bit < 32; bit++) {
        unsigned changes = 0;
        for (unsigned i = 1; i < KEYS; i++)
            changes += (keys[i] ^ keys[i - 1]) >> bit & 1;
        CHECK_RANGE(changes, KEYS / 2 - 320, KEYS / 2 + 320); /* ten standard deviations */
    }
}

/* Were slots drawn with no regard to the past, about eight of these would repeat. */
TEST(a_slot_is_not_used_again_for_4096_keys)
{
    register_in_turn(device_open(0));
    for (unsigned i = 0; i < KEYS; i++)
        keys[i] = keys[i] >> 8 & 0xfffff;
    qsort(keys, KEYS, sizeof *keys, compare_keys);
    for (unsigned i = 1; i < KEYS; i++)
        CHECK(keys[i] != keys[i - 1]);
}

TEST(a_key_that_differs_in_any_bit_is_refused)
{
    for (unsigned bit = 0; bit < 32; bit++) {
        struct pair pair = pair_connect((struct end_options){.bytes = 4096});
        struct work work = work_for(pair.a, IBV_WR_RDMA_WRITE, 8);
        CHECK_EQ(post_and_poll(pair.a, work), IBV_WC_SUCCESS);
        work.wr.wr.rdma.rkey ^= 1u << bit;
        CHECK_EQ(post_and_poll(pair.a, work), IBV_WC_REM_ACCESS_ERR);
        fixture_clear();
    }
}

TEST(a_stale_key_is_refused_once_its_record_has_another)
{
    struct pair pair = pair_connect((struct end_options){0});
    struct work work = work_for(pair.a, IBV_WR_RDMA_WRITE, 8);
    CHECK_EQ(post_and_poll(pair.a, work), IBV_WC_SUCCESS);
    fixture_destroy(pair.b->mr);
    register_mr(pair.b->device, pair.b->buffer, BUFFER_BYTES, ALL_ACCESS);
    CHECK_EQ(post_and_poll(pair.a, work), IBV_WC_REM_ACCESS_ERR);
}

TEST(a_window_has_the_low_byte_that_its_bind_gives)
{
    struct pair pair = pair_connect((struct end_options){0});
    struct device *device = pair.b->device;
    struct ibv_mr *mr = register_mr(device, memory, sizeof memory, ALL_ACCESS | IBV_ACCESS_MW_BIND);
    struct ibv_mw *mw = fixture_keep(OBJECT_MW, ibv_alloc_mw(device->pd, IBV_MW_TYPE_2));
    struct work bind = {.wr = {.opcode = IBV_WR_BIND_MW, .send_flags = IBV_SEND_SIGNALED}};
    bind.wr.bind_mw.mw = mw;
    bind.wr.bind_mw.rkey = ibv_inc_rkey(mw->rkey);
    bind.wr.bind_mw.bind_info =
        (struct ibv_mw_bind_info){mr, (uintptr_t)memory, sizeof memory, IBV_ACCESS_REMOTE_WRITE};
    CHECK_EQ(post_and_poll(pair.b, bind), IBV_WC_SUCCESS);

    struct work write = work_for(pair.a, IBV_WR_RDMA_WRITE, 8);
    write.wr.wr.rdma.remote_addr = (uintptr_t)memory;
    write.wr.wr.rdma.rkey = bind.wr.bind_mw.rkey;
    CHECK_EQ(post_and_poll(pair.a, write), IBV_WC_SUCCESS);
    write.wr.wr.rdma.rkey ^= 1;
    CHECK_EQ(post_and_poll(pair.a, write), IBV_WC_REM_ACCESS_ERR);
}
