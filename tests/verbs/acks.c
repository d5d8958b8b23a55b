/* Requests that are executed but whose ACK is lost. It runs in each mode, on two-cards.yaml. */
#include "fixture.h"

#include <stdlib.h>

static uint64_t word_of(const struct end *end)
{
    return __atomic_load_n((uint64_t *)end->buffer, __ATOMIC_ACQUIRE);
}

static struct work add_one(struct end *end)
{
    struct work work = work_for(end, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
    work.wr.wr.atomic.compare_add = 1;
    return work;
}

TEST(with_every_ack_lost_requests_execute_once_and_fail)
{
    struct pair p = pair_connect((struct end_options){0});
    receive(p.b, 64, 8);
    receive(p.b, 128, 8);
    fault("ack-loss 1");
    p.a->buffer[8] = 42;
    struct work send = work_for(p.a, IBV_WR_SEND, 1);
    send.sge.addr += 8;
    CHECK_EQ(try_post(p.a, send), 0);
    CHECK_EQ(try_post(p.a, add_one(p.a)), 0);
    expect(p.a, IBV_WC_RETRY_EXC_ERR);
    expect(p.a, IBV_WC_WR_FLUSH_ERR);
    expect(p.b, IBV_WC_SUCCESS);
    CHECK_EQ(p.b->buffer[64], 42);
    CHECK(is_empty(p.b->cq));
    CHECK_EQ(word_of(p.b), 1);
    CHECK_EQ(end_state(p.b), IBV_QPS_RTS);
}

TEST(a_duplicate_is_acknowledged_and_not_executed_again)
{
    struct pair p = pair_create((struct end_options){0});
    p.a->attr.timeout = 6;
    p.a->attr.retry_cnt = 7;
    pair_start(p);
    fault("ack-loss 20%%");
    for (uint64_t i = 0; i < 200; i++) {
        CHECK_EQ(post_and_poll(p.a, add_one(p.a)), IBV_WC_SUCCESS);
        CHECK_EQ(word_of(p.a), i);
    }
    CHECK_EQ(word_of(p.b), 200);
}

TEST(a_later_ack_covers_a_lost_one)
{
    struct pair p = pair_create((struct end_options){0});
    p.a->attr.timeout = 0;
    pair_start(p);
    fault("ack-loss 1");
    CHECK_EQ(try_post(p.a, add_one(p.a)), 0);
    AWAIT(word_of(p.b) == 1);
    CHECK(is_empty(p.a->cq));
    fault("ack-loss 0");
    CHECK_EQ(try_post(p.a, add_one(p.a)), 0);
    expect(p.a, IBV_WC_SUCCESS);
    expect(p.a, IBV_WC_SUCCESS);
    CHECK_EQ(word_of(p.b), 2);
}

TEST(datagrams_need_no_ack)
{
    struct pair p = pair_connect((struct end_options){.type = IBV_QPT_UD});
    fault("ack-loss 1");
    exchange(p.a, p.b, 8);
}

/* In the default mode the request has completed before the port can fail. */
TEST(a_port_that_fails_loses_the_acks_in_flight)
{
    struct end *a = end_create((struct end_options){.with_channel = true});
    struct end *b = end_create((struct end_options){.device = device_open(1)});
    end_connect(a, end_info(b));
    end_connect(b, end_info(a));
    exchange(a, b, 1);
    memset(b->buffer, 0, 8);
    /* In slow motion a timer thread completes it. Under --strict, arming would hasten the ACK. */
    bool is_timed = getenv("VERBENA_SLOW_MOTION");
    CHECK(!is_timed || ibv_req_notify_cq(a->cq, 0) == 0);
    CHECK_EQ(try_post(a, add_one(a)), 0);
    CHECK(!is_timed || is_readable(a->channel->fd, 60000));
    fault("port-down node/right:1");
    bool is_strict = getenv("VERBENA_STRICT");
    expect(a, is_strict ? IBV_WC_RETRY_EXC_ERR : IBV_WC_SUCCESS);
    CHECK_EQ(word_of(b), 1);
}

TEARDOWN(clear_faults)
{
    fault("clear");
}
