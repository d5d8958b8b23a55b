/* The queue pair by which a card does atomics on its own process's memory. */
#include "support/support.h"

#include "protocol/memory.h"

enum {
    THREADS = 3
};

static vb_ctx *ctx;
static struct region word;

SETUP(open_a_word)
{
    OK(vb_open(NULL, &ctx));
    word = region_alloc(ctx, sizeof(uint64_t), VB_MEM_ATOMIC);
}

TEARDOWN(close_it)
{
    OK(vb_close(ctx));
}

static bool on_card(struct vbi_request request, uint64_t *old)
{
    struct vbi_device *card = word.mem->region.domain->devices[0];
    request.address += (uintptr_t)word.bytes;
    request.rkey = word.mem->region.on[0].rkey;
    return card->transport->local_atomic(card, &request, old);
}

static uint64_t add(uint64_t addend)
{
    uint64_t old;
    CHECK(on_card((struct vbi_request){.opcode = VBI_FETCH_ADD, .operand = addend}, &old));
    return old;
}

TEST(it_adds_and_swaps_and_gives_the_old_value)
{
    struct vbi_request swap = {.opcode = VBI_COMPARE_SWAP, .operand = 0x0102, .desired = 7};
    uint64_t old;
    CHECK(on_card(swap, &old) && old == 0);
    CHECK_EQ(add(0x0102), 0);
    CHECK(on_card(swap, &old) && old == 0x0102);
    CHECK_MEM(word.bytes, &(uint64_t){7}, sizeof old);
}

TEST(it_works_again_after_a_request_that_the_card_refused)
{
    uint64_t old;
    CHECK_EQ(add(1), 0);
    CHECK(!on_card((struct vbi_request){.opcode = VBI_FETCH_ADD, .address = 8}, &old));
    CHECK_EQ(add(1), 1);
}

static void *add_many(void *unused)
{
    for (size_t i = 0; i < scaled(50, 500, 50000); i++)
        add(1);
    return unused;
}

TEST(threads_share_it_from_its_first_use)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        threads[i] = thread_start(add_many, NULL);
    for (int i = 0; i < THREADS; i++)
        thread_join(threads[i]);
    CHECK_EQ(add(0), THREADS * scaled(50, 500, 50000));
}

TEST(it_fails_while_every_port_is_down_and_works_once_one_is_back)
{
    uint64_t old;
    CHECK_EQ(add(1), 0);
    fault("port-down node-a/mlx5_0:1");
    fault("port-down node-a/mlx5_0:2");
    while (on_card((struct vbi_request){.opcode = VBI_FETCH_ADD}, &old))
        continue; /* until the private thread has read the card's events */
    fault("port-up node-a/mlx5_0:2");
    CHECK_EQ(add(1), 1);
    fault("clear");
}
