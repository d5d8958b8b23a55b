/* Graceful and abrupt ends, and what each side is told. */
#include "support/support.h"

enum {
    MESSAGES = 300
};

static size_t len_of(size_t index)
{
    return index % 40 == 39 ? LARGE_BYTES : index * 13;
}

static void send_everything(vb_ep *ep, void *buffers[MESSAGES])
{
    for (size_t i = 0; i < MESSAGES; i++)
        OK(vb_send(ep, buffers[i] = filled(len_of(i), i), len_of(i),
                   VB_OP(.flags = VB_ASYNC | VB_QUIET | VB_MORE)));
}

ROLE(reader_to_the_end)
{
    struct end end = serve(NULL);
    for (size_t i = 0; i < MESSAGES; i++)
        recv_tagged(end.ep, len_of(i), i);
    for (int again = 0; again < 2; again++)
        FAILS(vb_recv(end.ep, NULL, 0, NULL, NULL), VB_ECLOSED);
    OK(vb_close(end.ctx));
}

static void expect_delivery(int (*close_somehow)(struct end *))
{
    void *buffers[MESSAGES];
    struct peer *reader = peer_start(reader_to_the_end);
    struct end end = dial(reader, NULL);
    send_everything(end.ep, buffers);
    OK(close_somehow(&end));
    peer_join(reader);
    for (size_t i = 0; i < MESSAGES; i++)
        free(buffers[i]);
}

static int close_context(struct end *end)
{
    return vb_close(end->ctx);
}

static int close_endpoint(struct end *end)
{
    OK(vb_ep_close(end->ep, NULL));
    return vb_close(end->ctx);
}

static int close_async(struct end *end)
{
    OK(vb_ep_close(end->ep, VB_OP(.flags = VB_ASYNC, .user = end)));
    vb_event event = AWAIT(end, VB_EV_DONE);
    CHECK(event.user == end && !event.ep);
    expect_no_event(end);
    return vb_close(end->ctx);
}

static int close_async_without_polling(struct end *end)
{
    OK(vb_ep_close(end->ep, ASYNC));
    return vb_close(end->ctx);
}

TEST(closing_a_context_delivers_what_was_sent)
{
    expect_delivery(close_context);
}

TEST(closing_an_endpoint_delivers_what_was_sent)
{
    expect_delivery(close_endpoint);
}

TEST(an_async_close_delivers_what_was_sent_and_then_reports)
{
    expect_delivery(close_async);
}

TEST(an_async_close_is_finished_by_closing_the_context)
{
    expect_delivery(close_async_without_polling);
}

TEST(the_end_of_the_stream_follows_the_last_message_and_is_not_an_empty_one)
{
    struct pair pair;
    pair_connect(&pair);
    send_tagged(pair.client.ep, 9, 1);
    send_tagged(pair.client.ep, 0, 2);
    OK(vb_ep_close(pair.client.ep, NULL));
    CHECK_EQ(AWAIT(&pair.server, VB_EV_MESSAGE).len, 9);
    CHECK_EQ(AWAIT(&pair.server, VB_EV_MESSAGE).len, 0);
    CHECK(AWAIT_STATUS(&pair.server, VB_EV_ENDED, VB_ECLOSED).ep == pair.server.ep);
    expect_no_event(&pair.server);
    FAILS(vb_send(pair.server.ep, "x", 1, NULL), VB_ECLOSED);
    pair_close(&pair);
}

TEST(messages_stay_readable_long_after_their_sender_has_gone)
{
    struct pair pair;
    int timeout_ms = shorten_timeout();
    pair_connect(&pair);
    send_tagged(pair.client.ep, 9, 1);
    OK(vb_close(pair.client.ctx));
    sleep_ms(timeout_ms * 3 / 2);
    recv_tagged(pair.server.ep, 9, 1);
    FAILS(vb_recv(pair.server.ep, NULL, 0, NULL, NULL), VB_ECLOSED);
    OK(vb_close(pair.server.ctx));
}

ROLE(closer)
{
    struct end end = serve(NULL);
    while (peer_recv(parent)) {
        recv_tagged(end.ep, 5, 1);
        send_tagged(end.ep, 5, 2);
        OK(vb_ep_close(end.ep, NULL));
        OK(vb_accept(end.listener, NULL, &end.ep));
    }
    OK(vb_close(end.ctx));
}

TEST(both_ends_may_close_at_once)
{
    struct peer *peer = peer_start(closer);
    unsigned port = peer_recv(peer);
    struct end end;
    OK(vb_open(NULL, &end.ctx));
    for (size_t left = scaled(5, 50, 1000);; left--) {
        OK(vb_connect(end.ctx, target_of(peer_host(peer), port), NULL, &end.ep));
        peer_send(peer, left);
        if (!left)
            break;
        send_tagged(end.ep, 5, 1);
        recv_tagged(end.ep, 5, 2);
        OK(vb_ep_close(end.ep, NULL));
    }
    OK(vb_close(end.ctx));
    peer_join(peer);
}

TEST(a_close_that_cannot_deliver_says_so_at_its_deadline)
{
    struct pair pair;
    void *large = filled(LARGE_BYTES, 1);
    int timeout_ms = shorten_timeout();
    pair_connect(&pair);
    OK(vb_send(pair.client.ep, large, LARGE_BYTES, ASYNC));
    int64_t start = now_ms();
    FAILS(vb_close(pair.client.ctx), VB_ETIMEDOUT);
    CHECK_RANGE(now_ms() - start, timeout_ms, timeout_ms + LATENESS_MS);
    CHECK_CONTAINS(vb_error(), pair.target);
    FAILS(vb_recv(pair.server.ep, large, LARGE_BYTES, NULL, NULL), VB_EPEER);
    vb_close(pair.server.ctx);
    free(large);
}

TEST(a_message_that_the_peer_closed_without_receiving_is_reported)
{
    struct pair pair;
    void *large = filled(LARGE_BYTES, 1);
    pair_connect(&pair);
    OK(vb_send(pair.client.ep, large, LARGE_BYTES, ASYNC));
    AWAIT(&pair.server, VB_EV_LARGE);
    OK(vb_ep_close(pair.server.ep, NULL));
    AWAIT_STATUS(&pair.client, VB_EV_DONE, VB_ECLOSED);
    AWAIT_STATUS(&pair.client, VB_EV_ENDED, VB_ECLOSED);
    vb_ep_close(pair.client.ep, NULL);
    pair_close(&pair);
    free(large);
}

TEST(a_small_message_sent_after_the_peer_closed_is_reported)
{
    struct pair pair;
    pair_connect(&pair);
    OK(vb_ep_close(pair.server.ep, NULL));
    int sent = vb_send(pair.client.ep, "late", 4, NULL), closed = vb_ep_close(pair.client.ep, NULL);
    CHECK(sent == VB_ECLOSED || (closed < 0 && !strcmp(vb_error_id(), "undelivered")));
    pair_close(&pair);
}

TEST(an_abort_cancels_open_operations_and_fails_the_peer)
{
    struct pair pair;
    void *large = filled(LARGE_BYTES, 1);
    pair_connect(&pair);
    OK(vb_send(pair.client.ep, large, LARGE_BYTES, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    OK(vb_recv(pair.client.ep, NULL, 0, NULL, ASYNC));
    vb_ep_close(pair.client.ep, VB_OP(.flags = VB_ABORT));
    free(large);
    for (int i = 0; i < 2; i++)
        CHECK(!AWAIT_STATUS(&pair.client, VB_EV_DONE, VB_ECANCELED).ep);
    expect_no_event(&pair.client);
    large = allocate(LARGE_BYTES);
    FAILS(vb_recv(pair.server.ep, large, LARGE_BYTES, NULL, NULL), VB_EPEER);
    CHECK(vb_ep_error(pair.server.ep));
    pair_close(&pair);
    free(large);
}

/* The receive races with the abort. Under XRC the first pair shares the aborted queue pair. */
TEST(a_message_that_was_aborted_is_not_read_from_its_reused_buffer)
{
    struct pair pair;
    pair_connect(&pair);
    struct region from = region_alloc(pair.client.ctx, LARGE_BYTES, 0);
    struct region to = region_alloc(pair.server.ctx, LARGE_BYTES, 0);
    for (int round = 0; round < 8; round++) {
        struct pair aborted = pair;
        OK(vb_connect(pair.client.ctx, pair.target, NULL, &aborted.client.ep));
        OK(vb_accept(pair.server.listener, NULL, &aborted.server.ep));
        fill(from.bytes, LARGE_BYTES, 1);
        OK(vb_send(aborted.client.ep, from.bytes, LARGE_BYTES,
                   VB_OP(.flags = VB_ASYNC, .mem = from.mem)));
        AWAIT(&pair.server, VB_EV_LARGE);
        OK(vb_ep_close(aborted.client.ep, VB_OP(.flags = VB_ABORT)));
        memset(from.bytes, 0, 8);
        FAILS(vb_recv(aborted.server.ep, to.bytes, LARGE_BYTES, NULL, VB_OP(.mem = to.mem)),
              VB_EPEER);
        OK(vb_ep_close(aborted.server.ep, VB_OP(.flags = VB_ABORT)));
        AWAIT_STATUS(&pair.client, VB_EV_DONE, VB_ECANCELED);
        OK(vb_send(pair.server.ep, "x", 1, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
        CHECK(AWAIT(&pair.client, VB_EV_MESSAGE).ep == pair.client.ep);
    }
    OK(vb_ep_close(pair.client.ep, VB_OP(.flags = VB_ABORT)));
    vb_close(pair.server.ctx);
    OK(vb_close(pair.client.ctx));
}

TEST(a_closed_endpoint_of_the_last_batch_fails_harmlessly)
{
    struct pair pair;
    pair_connect(&pair);
    send_tagged(pair.client.ep, 9, 1);
    send_tagged(pair.client.ep, 9, 2);
    OK(vb_flush(pair.client.ep, NULL)); /* or the close could cut off the second message */
    vb_event event = AWAIT(&pair.server, VB_EV_MESSAGE);
    OK(vb_ep_close(event.ep, NULL));
    CHECK(vb_send(event.ep, "x", 1, NULL) < 0);
    CHECK(vb_recv(event.ep, NULL, 0, NULL, ASYNC) < 0);
    CHECK(vb_ep_pause(event.ep, 1) < 0);
    CHECK(vb_ep_close(event.ep, NULL) < 0);
    verify(event.data, 9, 1);
    expect_no_event(&pair.server);
    pair_close(&pair);
}

TEST(an_endpoint_may_be_closed_while_it_connects)
{
    struct pair pair;
    pair_listen(&pair, (struct pair_options){0});
    for (size_t round = 0; round < scaled(4, 20, 200); round++) {
        OK(vb_connect(pair.client.ctx, pair.target, VB_EP_OPTIONS(.flags = VB_ASYNC),
                      &pair.client.ep));
        sleep_ms((int)round % 4);
        OK(vb_ep_close(pair.client.ep, VB_OP(.flags = round % 3 ? VB_ABORT : 0)));
        vb_event event;
        CHECK_EQ(vb_poll(pair.client.ctx, &event, 1, VB_FOREVER), 1);
        CHECK(event.kind == VB_EV_CONNECTED && !event.ep);
    }
    expect_no_event(&pair.client);
    pair_close(&pair);
}

TEST(closing_while_connecting_still_delivers_what_was_sent)
{
    struct pair pair;
    void *bytes = filled(20, 1);
    pair_listen(&pair, (struct pair_options){0});
    OK(vb_connect(pair.client.ctx, pair.target, VB_EP_OPTIONS(.flags = VB_ASYNC), &pair.client.ep));
    OK(vb_send(pair.client.ep, bytes, 20, ASYNC));
    OK(vb_close(pair.client.ctx));
    OK(vb_accept(pair.server.listener, NULL, &pair.server.ep));
    recv_tagged(pair.server.ep, 20, 1);
    OK(vb_close(pair.server.ctx));
    free(bytes);
}

static void await_large(struct end *end)
{
    vb_event event;
    do
        OK(vb_poll(end->ctx, &event, 1, VB_FOREVER));
    while (event.kind != VB_EV_LARGE);
}

TEST(a_close_reports_a_large_message_that_the_peer_declined)
{
    struct pair pair;
    void *bytes = filled(LARGE_BYTES, 1);
    pair_connect(&pair);
    OK(vb_send(pair.client.ep, bytes, LARGE_BYTES, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    await_large(&pair.server);
    OK(vb_ep_close(pair.server.ep, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    FAILS(vb_ep_close(pair.client.ep, NULL), VB_EPEER);
    OK(vb_close(pair.client.ctx));
    OK(vb_close(pair.server.ctx));
    free(bytes);
}

TEST(no_message_is_delivered_past_a_large_one_that_was_cut_off)
{
    struct pair pair;
    void *bytes = filled(LARGE_BYTES, 1), *received = allocate(LARGE_BYTES);
    pair_connect(&pair);
    OK(vb_send(pair.client.ep, bytes, LARGE_BYTES, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    OK(vb_send(pair.client.ep, "later", 5, NULL));
    await_large(&pair.server);
    OK(vb_ep_close(pair.client.ep, VB_OP(.flags = VB_ABORT)));
    FAILS(vb_recv(pair.server.ep, received, LARGE_BYTES, NULL, NULL), VB_EPEER);
    FAILS(vb_recv(pair.server.ep, received, LARGE_BYTES, NULL, NULL), VB_EPEER);
    OK(vb_close(pair.client.ctx));
    OK(vb_close(pair.server.ctx));
    free(bytes);
    free(received);
}
