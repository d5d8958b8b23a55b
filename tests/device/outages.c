/* A message has arrived in host memory, and the one card cannot copy it to the device. */
#include "gpu.h"

static struct pair pair;
static struct memory sink;

static void queue_a_message(void)
{
    pair_connect(&pair);
    sink = gpu_alloc(pair.server.ctx, 100, 0);
    send_tagged(pair.client.ep, 100, 1);
    OK(vb_flush(pair.client.ep, NULL));
}

/* The card has made one copy, and knows that its port is down. */
static void queue_another_and_fail(void)
{
    OK(vb_recv(pair.server.ep, sink.at, 100, NULL, NULL));
    send_tagged(pair.client.ep, 100, 2);
    OK(vb_flush(pair.client.ep, NULL));
    fault("port-down %s/mlx5_0:1", own_host());
    while (!strcmp(info_of(pair.server.ep)->state, "connected"))
        sleep_ms(1);
}

TEST(a_card_that_cannot_copy_refuses_the_receive_and_keeps_the_message)
{
    queue_a_message();
    fault("port-down %s/mlx5_0:1", own_host());
    REFUSED(vb_recv(pair.server.ep, sink.at, 100, NULL, NULL), "did nothing");
    fault("clear");
    recv_tagged(pair.server.ep, 100, 1);
    expect_working(&pair);
    pair_close(&pair);
}

TEST(a_receive_waits_for_the_port_to_come_back)
{
    queue_a_message();
    queue_another_and_fail();
    OK(vb_recv(pair.server.ep, sink.at, 100, NULL, ASYNC));
    FAILS(vb_mem_free(sink.mem), VB_EBUSY);
    fault("clear");
    CHECK_EQ(AWAIT(&pair.server, VB_EV_DONE).len, 100);
    verify(sink.view, 100, 2);
    expect_working(&pair);
    pair_close(&pair);
}

TEST(a_receive_fails_if_the_port_stays_down)
{
    shorten_timeout();
    queue_a_message();
    queue_another_and_fail();
    int rc = vb_recv(pair.server.ep, sink.at, 100, NULL, NULL);
    CHECK(rc < 0 && rc != VB_ECLOSED);
    memory_free(&sink);
    fault("clear");
    vb_close(pair.client.ctx);
    vb_close(pair.server.ctx);
}
