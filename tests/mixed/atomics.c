/* Atomics on one word from peers of all three transports. These tests need one host with a card. */
#include "counter.h"

static struct counter counter;

static size_t additions(void)
{
    return scaled(50, 100, 50000);
}

/* The first peer is at work before the second starts, and so on. */
static void add_together(const enum way order[WAYS])
{
    for (int i = 0; i < WAYS; i++)
        counter_start(&counter, order[i], additions());
    for (int i = 0; i < WAYS; i++)
        counter_stop(&counter, order[i]);
}

static void expect_exact(const enum way order[WAYS], bool overlaps)
{
    for (enum memory memory = 0; memory < MEMORIES; memory++) {
        counter_open(&counter, memory);
        vb_mem *of_rdma = counter.mem;
        if (overlaps)
            OK(vb_mem_register(counter.ctx, counter.word, sizeof *counter.word,
                               VB_MEM_OPTIONS(.flags = VB_MEM_ATOMIC), &of_rdma));
        for (enum way way = 0; way < WAYS; way++)
            counter_connect(&counter, way, way == RDMA ? of_rdma : counter.mem);
        add_together(order);
        counter_check_and_close(&counter);
    }
}

TEST(the_sum_is_exact_when_the_rdma_peer_comes_first)
{
    expect_exact((enum way[]){RDMA, SHM, TCP}, false);
}

TEST(the_sum_is_exact_when_the_rdma_peer_comes_while_the_others_add)
{
    expect_exact((enum way[]){SHM, TCP, RDMA}, false);
}

TEST(the_sum_is_exact_when_the_rdma_peer_has_another_region_on_the_same_word)
{
    expect_exact((enum way[]){SHM, TCP, RDMA}, true);
}
