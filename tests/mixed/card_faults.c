/* What becomes of the atomics of shm and tcp when their card fails. These run on hosts.yaml. */
#include "counter.h"

enum {
    ADDITIONS = 20,
    NOTICE_MS = 100 /* for the owner's private thread to read the card's event */
};

static struct counter counter;

static void add_by(enum way way)
{
    counter_start(&counter, way, ADDITIONS);
    counter_stop(&counter, way);
}

static void add_without_rdma(void)
{
    add_by(SHM);
    add_by(TCP);
}

static void give_the_word_to_the_card(void)
{
    counter_open(&counter, ALLOCATED);
    for (enum way way = 0; way < WAYS; way++)
        counter_connect(&counter, way, counter.mem);
    add_by(RDMA);
    counter_disconnect(&counter, RDMA);
    add_without_rdma();
}

TEST(they_go_on_through_whichever_port_is_up)
{
    give_the_word_to_the_card();
    for (int port = 1; port <= 2; port++) {
        fault("port-down node-a/mlx5_0:%d", port);
        sleep_ms(NOTICE_MS);
        add_without_rdma();
        fault("clear");
    }
    counter_check_and_close(&counter);
}

/* An RDMA peer could be back at any moment, so the processor may not stand in. */
TEST(they_fail_while_every_port_is_down_and_go_on_once_one_is_back)
{
    give_the_word_to_the_card();
    fault("port-down node-a/mlx5_0:1");
    fault("port-down node-a/mlx5_0:2");
    sleep_ms(NOTICE_MS);
    FAILS(counter_try(&counter, SHM), VB_EINDOUBT);
    FAILS(counter_try(&counter, TCP), VB_EINDOUBT);
    fault("clear");
    OK(counter_try(&counter, SHM));
    OK(counter_try(&counter, TCP));
    counter_check_and_close(&counter);
}

TEST(the_processor_takes_them_over_from_a_card_that_is_removed)
{
    give_the_word_to_the_card();
    fault("device-remove node-a/mlx5_0");
    sleep_ms(NOTICE_MS);
    add_without_rdma();
    counter_check_and_close(&counter);
    fault("clear");
}
