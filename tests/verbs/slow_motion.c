/*
 * Under --slow-motion 1000 on timing.yaml, nothing happens sooner than the model allows. A busy
 * machine can only make things later; bench/slow-motion measures by how much.
 */
#include "fixture.h"

enum {
    LATENCY_MS = 5,
    BYTES_FOR_SLOW = 50000, /* 40 ms at 10 Gb/s */
    SLOW_PORT_MS = 40
};

static struct pair across(unsigned from, unsigned to)
{
    struct pair p = {end_create((struct end_options){.device = device_open(from)}),
                     end_create((struct end_options){.device = device_open(to)})};
    end_set_peer(p.a, end_info(p.b));
    end_set_peer(p.b, end_info(p.a));
    p.a->attr.max_rd_atomic = 2;
    return pair_start(p);
}

static uint64_t time_ms(struct end *end, enum ibv_wr_opcode opcode, uint32_t bytes, int count)
{
    uint64_t start_ms = now_ms();
    for (int i = 0; i < count; i++)
        post(end, opcode, bytes);
    for (int i = 0; i < count; i++)
        expect(end, IBV_WC_SUCCESS);
    return now_ms() - start_ms;
}

#define AT_LEAST(ms, least_ms) CHECK_RANGE(ms, least_ms, UINT32_MAX)

TEST(a_message_takes_one_latency_and_its_completion_two)
{
    struct pair p = across(0, 1);
    receive(p.b, 0, 8);
    uint64_t start_ms = now_ms();
    post(p.a, IBV_WR_SEND, 8);
    expect(p.b, IBV_WC_SUCCESS);
    AT_LEAST(now_ms() - start_ms, LATENCY_MS);
    expect(p.a, IBV_WC_SUCCESS);
    AT_LEAST(now_ms() - start_ms, 2 * LATENCY_MS);
}

TEST(the_slower_port_sets_the_speed_in_either_direction)
{
    struct pair p = across(0, 2);
    fill(p.a->buffer, BYTES_FOR_SLOW, 1);
    AT_LEAST(time_ms(p.a, IBV_WR_RDMA_WRITE, BYTES_FOR_SLOW, 1), SLOW_PORT_MS + 2 * LATENCY_MS);
    CHECK(is_filled(p.b->buffer, BYTES_FOR_SLOW, 1));
    AT_LEAST(time_ms(p.a, IBV_WR_RDMA_READ, BYTES_FOR_SLOW, 1), SLOW_PORT_MS + 2 * LATENCY_MS);
    AT_LEAST(time_ms(p.b, IBV_WR_RDMA_WRITE, BYTES_FOR_SLOW, 1), SLOW_PORT_MS + 2 * LATENCY_MS);
}

TEST(a_port_keeps_to_its_message_rate)
{
    AT_LEAST(time_ms(across(2, 0).a, IBV_WR_RDMA_WRITE, 8, DEPTH), DEPTH + 2 * LATENCY_MS);
}

TEST(reads_wait_for_max_rd_atomic)
{
    AT_LEAST(time_ms(across(0, 1).a, IBV_WR_RDMA_READ, 8, 6), 3 * 2 * LATENCY_MS);
}

TEST(two_senders_share_their_receivers_port)
{
    struct pair p = across(0, 2), q = across(1, 2);
    uint64_t start_ms = now_ms();
    post(p.a, IBV_WR_RDMA_WRITE, BYTES_FOR_SLOW);
    post(q.a, IBV_WR_RDMA_WRITE, BYTES_FOR_SLOW);
    expect(p.a, IBV_WC_SUCCESS);
    expect(q.a, IBV_WC_SUCCESS);
    AT_LEAST(now_ms() - start_ms, 2 * SLOW_PORT_MS);
}
