/* vb_try_send(): at once, or not at all. */
#include "support/support.h"

static struct pair pair;

static bool try_send(size_t len, uint64_t tag)
{
    static uint8_t bytes[LARGE_BYTES];
    fill(bytes, len, tag);
    int rc = vb_try_send(pair.client.ep, bytes, len);
    CHECK(rc == 0 || rc == VB_EAGAIN);
    return rc == 0;
}

TEST(messages_keep_their_order_whichever_call_sends_them)
{
    static const size_t lengths[] = {8, 0, 1, 17, 100, 3001};
    pair_connect(&pair);
    for (uint64_t round = 0, taken = 0; round < 50 || !taken; round++) {
        for (size_t i = 0; i < COUNT(lengths); i++) {
            bool is_taken = try_send(lengths[i], round);
            taken += is_taken;
            if (!is_taken)
                send_tagged(pair.client.ep, lengths[i], round);
        }
        CHECK(!try_send(LARGE_BYTES, round));
        for (size_t i = 0; i < COUNT(lengths); i++)
            recv_tagged(pair.server.ep, lengths[i], round);
    }
    pair_close(&pair);
}

TEST(it_declines_while_the_peer_has_no_room_and_once_it_has_closed)
{
    pair_connect(&pair);
    while (!try_send(8, 0))
        expect_working(&pair);
    uint64_t sent = 1;
    while (try_send(8, sent))
        sent++;
    for (uint64_t i = 0; i < sent; i++)
        recv_tagged(pair.server.ep, 8, i);
    expect_working(&pair);
    OK(vb_ep_close(pair.server.ep, NULL));
    FAILS(vb_recv(pair.client.ep, NULL, 0, NULL, NULL), VB_ECLOSED);
    CHECK(!try_send(8, 0));
    FAILS(vb_try_send(NULL, "x", 1), VB_EAGAIN);
    pair_close(&pair);
}
