/* What reaches the card: how many requests at once, and whose memory they name. */
#include "posts.h"
#include "support/support.h"

enum {
    DEPTH = 1024,
    PIECES = 4,
    PIECE_BYTES = 100 * 1000,
    STRIDE = PIECE_BYTES + 5000
};

static struct region local;
static _Thread_local size_t requests, bytes_in_place;
static _Thread_local bool is_counting, is_card_stalled;

static int count(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad)
{
    for (const struct ibv_send_wr *wr = first; wr && is_counting; wr = wr->next) {
        requests++;
        for (const struct ibv_sge *sge = wr->sg_list; sge < wr->sg_list + wr->num_sge; sge++)
            bytes_in_place += sge->addr - (uintptr_t)local.bytes < MIB ? sge->length : 0;
    }
    return is_card_stalled ? 0 : real_post_send(qp, first, bad);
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

TEST(every_async_put_and_get_that_an_endpoint_accepts_is_posted_before_any_completes)
{
    uint8_t key[VB_KEY_MAX];
    struct peer *owner = peer_start_on("node-b", owner_that_receives_into_plain_memory);
    struct end end = connect_to(owner, key);
    const vb_op *async = VB_OP(.flags = VB_ASYNC, .mem = local.mem);
    is_card_stalled = true;
    for (size_t at = 0; at < DEPTH * KIB; at += 2 * KIB) {
        OK(vb_put(end.ep, local.bytes + at, KIB, key, at, async));
        OK(vb_get(end.ep, local.bytes + at + KIB, KIB, key, at + KIB, async));
    }
    CHECK_EQ(requests, DEPTH);
    FAILS(vb_put(end.ep, local.bytes, KIB, key, 0, async), VB_EAGAIN);
    is_card_stalled = false;
    OK(vb_ep_close(end.ep, VB_OP(.flags = VB_ABORT)));
    OK(vb_close(end.ctx));
    peer_join(owner);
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
