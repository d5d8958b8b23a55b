/* Many receives or messages that wait, the bound on what a peer can queue, and recovery. */
#include "tagged.h"

#include <unistd.h>

enum {
    MANY = 100000,
    PIECE = 4096,
    PIECES = 1000 /* several windows */
};

static struct pair pair;

static void *send_many(void *ep)
{
    for (uint64_t i = 0; i < MANY; i++)
        send_number(ep, i << 20, i);
    OK(vb_flush(ep, NULL));
    return NULL;
}

TEST(backlog_of_100000_messages_is_received_from_its_end)
{
    pair_connect(&pair);
    pthread_t thread = thread_start(send_many, pair.client.ep);
    for (uint64_t i = MANY; i-- > 0;)
        CHECK_EQ(recv_number(pair.server.ep, i << 20 | i % 2, i % 2), i);
    thread_join(thread);
    pair_close(&pair);
}

TEST(backlog_of_100000_receives_is_met_from_its_end)
{
    static uint64_t numbers[MANY];
    char byte;
    pair_connect(&pair);
    for (uint64_t i = MANY; i-- > 0;)
        OK(vb_recv(pair.server.ep, &numbers[i], 8, NULL,
                   VB_OP(.flags = VB_TAGGED | VB_ASYNC | VB_QUIET, .tag = i << 20)));
    OK(vb_recv(pair.server.ep, &byte, 1, NULL, ASYNC)); /* The depth is untouched. */
    pthread_t thread = thread_start(send_many, pair.client.ep);
    OK(vb_flush(pair.server.ep, NULL));
    thread_join(thread);
    for (uint64_t i = 0; i < MANY; i++)
        CHECK_EQ(numbers[i], i);
    pair_close(&pair);
}

/* The first is too long to be buffered, and the receiver knows the length of the second. */
TEST(backlog_of_large_messages_is_received_and_recalled_in_any_order)
{
    enum {
        LARGE = 100
    };
    static uint8_t out[2 * MIB], in[2 * MIB];
    pair_connect_with(&pair, (struct pair_options){.context = VB_OPTIONS(.intake_bytes = MIB)});
    for (int i = 0; i < LARGE; i++)
        OK(vb_send(pair.client.ep, out, i ? LARGE_BYTES + i : sizeof out,
                   ASYNC_TAG(i, .user = &out[i])));
    OK(vb_recv(pair.server.ep, NULL, 0, NULL, ASYNC_TAG(1, )));
    AWAIT_STATUS(&pair.server, VB_EV_DONE, VB_ERANGE);
    OK(vb_cancel(pair.client.ep, &out[1]));
    CHECK(AWAIT(&pair.client, VB_EV_DONE).user == &out[1]);
    for (int turn = 1; turn <= LARGE; turn++) {
        int i = turn * 37 % LARGE;
        if (i % 2)
            OK(vb_recv(pair.server.ep, in, sizeof in, NULL, ASYNC_TAG(i, )));
        else
            OK(vb_cancel(pair.client.ep, &out[i]));
        if (i % 2)
            CHECK_EQ(AWAIT(&pair.server, VB_EV_DONE).len, LARGE_BYTES + i);
        if (i != 1)
            CHECK(AWAIT_STATUS(&pair.client, VB_EV_DONE, i % 2 ? 0 : VB_ECANCELED).user == &out[i]);
    }
    CHECK_EQ(info_of(pair.server.ep)->waiting_messages, 0);
    pair_close(&pair);
}

/* Queue PIECES messages with @flags, and one short one of the other kind behind them. */
static void send_pieces(uint32_t flags)
{
    static uint8_t piece[PIECE];
    flags |= VB_ASYNC | VB_QUIET;
    for (int i = 0; i < PIECES; i++)
        OK(vb_send(pair.client.ep, piece, PIECE,
                   VB_OP(.flags = flags, .tag = !!(flags & VB_TAGGED))));
    OK(vb_send(pair.client.ep, "x", 1, VB_OP(.flags = flags ^ VB_TAGGED)));
}

static void recv_pieces(const vb_op *op)
{
    static uint8_t piece[PIECE];
    for (int i = 0; i < PIECES; i++)
        OK(vb_recv(pair.server.ep, piece, PIECE, NULL, op));
}

TEST(backlog_of_tagged_messages_does_not_hold_up_an_event)
{
    pair_connect(&pair);
    send_pieces(VB_TAGGED);
    CHECK_EQ(AWAIT(&pair.server, VB_EV_MESSAGE).len, 1);
    recv_pieces(TAG(1, ));
    pair_close(&pair);
}

TEST(backlog_of_untagged_messages_does_not_hold_up_a_tagged_receive)
{
    char byte = 0;
    pair_connect(&pair);
    OK(vb_ep_pause(pair.server.ep, true));
    OK(vb_recv(pair.server.ep, &byte, 1, NULL, ASYNC_TAG(0, )));
    send_pieces(0);
    AWAIT(&pair.server, VB_EV_DONE);
    CHECK_EQ(byte, 'x');
    recv_pieces(NULL);
    pair_close(&pair);
}

TEST(backlog_past_the_bound_fails_the_receive_behind_it_and_loses_nothing)
{
    const uint64_t sent = 7;
    uint64_t number;
    shorten_timeout();
    pair_connect_with(&pair, (struct pair_options){.context = VB_OPTIONS(.intake_bytes = MIB)});
    send_pieces(VB_TAGGED);
    OK(vb_send(pair.client.ep, &sent, 8,
               VB_OP(.flags = VB_TAGGED | VB_ASYNC | VB_QUIET, .tag = 2)));
    OK(vb_recv(pair.server.ep, &number, 8, NULL, ASYNC_TAG(3, )));
    FAILS(vb_recv(pair.server.ep, &number, 8, NULL, TAG(2, )), VB_ELIMIT);
    CHECK_STR(vb_error_id(), "unmatched");
    AWAIT_STATUS(&pair.server, VB_EV_DONE, VB_ELIMIT);
    CHECK_RANGE(info_of(pair.server.ep)->waiting_messages, 200, (MIB + 512 * KIB) / PIECE);
    recv_pieces(TAG(1, ));
    CHECK_EQ(recv_number(pair.server.ep, 2, 0), 7);
    pair_close(&pair);
}

TEST(backlog_at_the_bound_fails_nothing_while_the_peer_can_still_send)
{
    static uint8_t piece[PIECE];
    int timeout_ms = shorten_timeout();
    pair_connect_with(&pair, (struct pair_options){.context = VB_OPTIONS(.intake_bytes = PIECE)});
    for (int i = 0; i < 32; i++)
        OK(vb_send(pair.client.ep, piece, PIECE, TAG(1, )));
    FAILS(vb_recv(pair.server.ep, NULL, 0, NULL, TAG(2, .timeout_ms = 3 * timeout_ms / 2)),
          VB_ETIMEDOUT);
    send_number(pair.client.ep, 2, 7);
    CHECK_EQ(recv_number(pair.server.ep, 2, 0), 7);
    pair_close(&pair);
}

enum {
    ROUNDS = 60
};

static size_t size_of(int i)
{
    const size_t sizes[] = {8, 3000, 32 * KIB, LARGE_BYTES};
    return sizes[i % COUNT(sizes)];
}

static void restore_port_once_missed(vb_ep *ep)
{
    while (strcmp(info_of(ep)->state, "recovering") != 0)
        usleep(1000);
    fault("port-up vb0:1");
}

static void *send_through_failures(void *ep)
{
    uint8_t *bytes = malloc(LARGE_BYTES);
    for (int i = 0; i < ROUNDS; i++) {
        fill(bytes, size_of(i), i);
        OK(vb_send(ep, bytes, size_of(i), TAG(i % 3, )));
        if (i % 20 == 9)
            fault("port-down vb0:1");
        if (i % 20 == 10)
            restore_port_once_missed(ep);
    }
    free(bytes);
    return NULL;
}

TEST(backlog_survives_recoveries)
{
    if (!is_over_rdma() || !has_fabric())
        return;
    uint8_t *bytes = malloc(LARGE_BYTES);
    pair_connect_with(&pair, (struct pair_options){.context = VB_OPTIONS(.ack_timeout = 12)});
    pthread_t thread = thread_start(send_through_failures, pair.client.ep);
    for (int tag = 2; tag >= 0; tag--) {
        for (int i = tag; i < ROUNDS; i += 3) {
            size_t len;
            OK(vb_recv(pair.server.ep, bytes, LARGE_BYTES, &len, TAG(tag, )));
            CHECK_EQ(len, size_of(i));
            verify(bytes, len, i);
        }
    }
    thread_join(thread);
    CHECK(info_of(pair.client.ep)->recoveries > 0);
    free(bytes);
    pair_close(&pair);
}
