/* What the card is given for a list, and for a run of short puts. */
#include "layout.h"
#include "recovery/posts.h"

#include <stdatomic.h>

static atomic_uint requests, signalled, doorbells;

static int count_requests(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad)
{
    unsigned before = requests;
    for (const struct ibv_send_wr *wr = first; wr; wr = wr->next) {
        if (wr->opcode != IBV_WR_RDMA_WRITE && wr->opcode != IBV_WR_RDMA_READ)
            continue;
        requests++;
        signalled += wr->send_flags & IBV_SEND_SIGNALED ? 1 : 0;
    }
    doorbells += requests != before;
    return real_post_send(qp, first, bad);
}

TEST(neighbours_merge_and_the_rest_share_doorbells_and_completions)
{
    enum {
        PIECES = 960,
        BYTES = 64
    };
    struct pair pair;
    vb_piece pieces[PIECES];
    post_hook = count_requests;
    pair_connect(&pair);
    struct region local = region_alloc(pair.client.ctx, (size_t)PIECES * BYTES, 0);
    struct region remote = region_alloc(pair.server.ctx, (size_t)PIECES * BYTES, MEM_ALL);
    for (unsigned round = 0; round < 4; round++) {
        bool are_neighbours = round & 1;
        for (size_t i = 0; i < PIECES; i++)
            pieces[i] = (vb_piece){local.bytes + i * BYTES,
                                   (are_neighbours ? i : PIECES - 1 - i) * BYTES, BYTES};
        requests = signalled = doorbells = 0;
        OK((round & 2 ? vb_get_list : vb_put_list)(pair.client.ep, pieces, PIECES, remote.key,
                                                   VB_OP(.flags = VB_ASYNC, .mem = local.mem)));
        CHECK_EQ(requests, are_neighbours ? 1 : PIECES); /* All at once, before any poll. */
        CHECK_RANGE(doorbells, 1, PIECES / 16);
        CHECK_RANGE(signalled, 1, PIECES / 16);
        AWAIT(&pair.client, VB_EV_DONE);
    }
    pair_close(&pair);
}

enum {
    RUN_PUTS = 600,
    RUN_STRIDE = 32
};
static uint64_t run_base;
static unsigned times_posted[RUN_PUTS], failing_put;

static int fail_within_run(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad)
{
    for (const struct ibv_send_wr *wr = first; wr; wr = wr->next) {
        uint64_t index = (wr->wr.rdma.remote_addr - run_base) / RUN_STRIDE;
        if (wr->opcode == IBV_WR_RDMA_WRITE && !times_posted[index]++ && index == failing_put)
            CHECK_EQ(
                ibv_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE), 0);
    }
    return real_post_send(qp, first, bad);
}

TEST(a_run_of_short_puts_resumes_with_the_first_that_was_not_acknowledged)
{
    static const unsigned failing[] = {0, 5, 333};
    struct pair pair;
    uint8_t bytes[RUN_STRIDE];
    post_hook = fail_within_run;
    pair_connect(&pair);
    struct region remote = region_alloc(pair.server.ctx, (size_t)RUN_PUTS * RUN_STRIDE, MEM_ALL);
    run_base = (uintptr_t)remote.bytes;
    for (unsigned round = 0; round < COUNT(failing); round++) {
        failing_put = failing[round];
        memset(times_posted, 0, sizeof times_posted);
        uint64_t retries = info_of(pair.client.ep)->retries;
        for (size_t i = 0; i < RUN_PUTS; i++) {
            size_t len = i % 7 ? 8 : 1 + i % RUN_STRIDE;
            fill(bytes, len, i + round);
            OK(vb_put(pair.client.ep, bytes, len, remote.key, i * RUN_STRIDE, NULL));
        }
        OK(vb_flush(pair.client.ep, NULL));
        CHECK_EQ(info_of(pair.client.ep)->recoveries, round + 1);
        CHECK_EQ(times_posted[failing_put], 2);
        for (size_t i = 0; i < RUN_PUTS; i++) {
            verify(remote.bytes + i * RUN_STRIDE, i % 7 ? 8 : 1 + i % RUN_STRIDE, i + round);
            /* Under --strict, acknowledgements come late or are lost. */
            if (i < failing_put && !getenv("TEST_STANDING_FAULT"))
                CHECK_EQ(times_posted[i], 1);
            retries += times_posted[i] - 1;
        }
        CHECK_EQ(info_of(pair.client.ep)->retries, retries);
    }
    pair_close(&pair);
}

enum {
    LOST_PUTS = 10
};
static struct ibv_qp *_Atomic losing_qp;

/* From its first write on, a queue pair sends nothing and completes nothing. */
static int lose_writes(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad)
{
    if (first->opcode == IBV_WR_RDMA_WRITE && !losing_qp)
        losing_qp = qp;
    return qp == losing_qp ? 0 : real_post_send(qp, first, bad);
}

TEST(a_close_counts_each_put_of_a_run_that_was_lost)
{
    struct pair pair;
    post_hook = lose_writes;
    pair_connect(&pair);
    struct region remote = region_alloc(pair.server.ctx, sizeof(uint64_t[LOST_PUTS]), MEM_ALL);
    for (uint64_t i = 0; i < LOST_PUTS; i++)
        OK(vb_put(pair.client.ep, &i, sizeof i, remote.key, i * sizeof i, NULL));
    OK(vb_ep_close(pair.server.ep, VB_OP(.flags = VB_ABORT)));
    FAILS(vb_recv(pair.client.ep, NULL, 0, NULL, NULL), VB_EPEER);
    FAILS(vb_ep_close(pair.client.ep, NULL), VB_EPEER);
    CHECK_CONTAINS(vb_error(), "the last 10 messages or puts");
    pair_close(&pair);
}
