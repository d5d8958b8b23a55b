/* What reaches the card: how many requests at once, and whose memory they name. */
#include "posts.h"
#include "support/support.h"

#include <stdatomic.h>

enum {
    DEPTH = 1024,
    PIECES = 4,
    PIECE_BYTES = 100 * 1000,
    STRIDE = PIECE_BYTES + 5000
};

static struct region local;
static _Thread_local size_t requests, bytes_in_place;
static _Thread_local bool is_counting;
static atomic_bool is_card_stalled; /* for the progress thread too */

static int count(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad)
{
    for (const struct ibv_send_wr *wr = first; wr && is_counting; wr = wr->next) {
        requests++;
        for (const struct ibv_sge *sge = wr->sg_list; sge < wr->sg_list + wr->num_sge; sge++)
            bytes_in_place += sge->addr - (uintptr_t)local.bytes < MIB ? sge->length : 0;
    }
    return is_card_stalled && qp->qp_type != IBV_QPT_UD ? 0 : real_post_send(qp, first, bad);
}

ROLE(owner_that_receives_into_plain_memory)
{
    static uint8_t plain[PIECES * PIECE_BYTES];
    struct end end = serve(NULL);
    send_key(end.ep, region_alloc(end.ctx, MIB, MEM_ALL).mem);
    while (vb_recv(end.ep, plain, sizeof plain, NULL, NULL) == 0)
        continue;
    OK(vb_close(end.ctx));
}

static struct end connect_to(struct peer *owner, uint8_t key[VB_KEY_MAX])
{
    post_hook = count;
    struct end end = dial(owner, NULL);
    local = region_alloc(end.ctx, MIB, 0);
    recv_key(end.ep, key);
    OK(vb_flush(end.ep, NULL));
    is_counting = true;
    return end;
}

/* The card takes requests and completes none. */
static void expect_all_posted(void (*submit)(vb_ep *ep, const void *key, size_t index))
{
    uint8_t key[VB_KEY_MAX];
    struct peer *owner = peer_start_on("node-b", owner_that_receives_into_plain_memory);
    struct end end = connect_to(owner, key);
    OK(vb_fetch_add(end.ep, 1, NULL, key, 0, NULL)); /* Only the first asks the peer for a card. */
    requests = 0;
    is_card_stalled = true;
    for (size_t i = 0; i < DEPTH; i++)
        submit(end.ep, key, i);
    CHECK_EQ(requests, DEPTH);
    FAILS(vb_put(end.ep, "x", 1, key, 0, ASYNC), VB_EAGAIN);
    is_card_stalled = false;
    OK(vb_ep_close(end.ep, VB_OP(.flags = VB_ABORT)));
    OK(vb_close(end.ctx));
    peer_join(owner);
}

static void put_or_get(vb_ep *ep, const void *key, size_t index)
{
    const vb_op *async = VB_OP(.flags = VB_ASYNC, .mem = local.mem);
    size_t at = index * KIB;
    OK(index % 2 ? vb_get(ep, local.bytes + at, KIB, key, at, async)
                 : vb_put(ep, local.bytes + at, KIB, key, at, async));
}

TEST(all_async_puts_and_gets_of_an_endpoint_are_posted_at_once)
{
    expect_all_posted(put_or_get);
}

static void add_or_get_a_word(vb_ep *ep, const void *key, size_t index)
{
    static uint64_t words[DEPTH];
    OK(index % 2 ? vb_get(ep, &words[index], sizeof *words, key, KIB, ASYNC)
                 : vb_fetch_add(ep, 1, &words[index], key, 0, ASYNC));
}

TEST(all_atomics_and_short_gets_into_plain_memory_are_posted_at_once)
{
    expect_all_posted(add_or_get_a_word);
}

TEST(the_card_uses_the_pieces_of_a_registered_list_in_place)
{
    uint8_t key[VB_KEY_MAX];
    struct peer *owner = peer_start_on("node-b", owner_that_receives_into_plain_memory);
    struct end end = connect_to(owner, key);
    const vb_op *listed = VB_OP(.flags = VB_IOV, .mem = local.mem);
    struct iovec list[PIECES];
    for (size_t i = 0; i < PIECES; i++)
        list[i] = (struct iovec){local.bytes + i * STRIDE, PIECE_BYTES};

    OK(vb_put(end.ep, list, PIECES, key, 0, listed));
    CHECK_EQ(bytes_in_place, PIECES * PIECE_BYTES);
    OK(vb_get(end.ep, list, PIECES, key, 0, listed));
    CHECK_EQ(bytes_in_place, 2 * PIECES * PIECE_BYTES);
    OK(vb_send(end.ep, list, PIECES, listed));
    CHECK_EQ(bytes_in_place, 3 * PIECES * PIECE_BYTES);
    OK(vb_close(end.ctx));
    peer_join(owner);
}
