/* What the card is given for a list. */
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
