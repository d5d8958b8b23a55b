/* Async calls, lent messages and back-pressure. */
#include "support/support.h"

static int tags[4]; /* Their addresses serve as user pointers. */

TEST(an_accepted_async_call_yields_one_event_with_both_user_pointers)
{
    struct pair pair;
    char byte;
    pair_connect_with(&pair, (struct pair_options){.connect = VB_EP_OPTIONS(.user = &tags[0]),
                                                   .listen = VB_EP_OPTIONS(.user = &tags[1])});
    OK(vb_recv(pair.server.ep, &byte, 1, NULL, VB_OP(.flags = VB_ASYNC, .user = &tags[2])));
    OK(vb_send(pair.client.ep, "x", 1, VB_OP(.flags = VB_ASYNC, .user = &tags[3])));
    vb_event event = AWAIT(&pair.client, VB_EV_DONE);
    CHECK(event.ep == pair.client.ep && event.ep_user == &tags[0] && event.user == &tags[3]);
    event = AWAIT(&pair.server, VB_EV_DONE);
    CHECK(event.ep == pair.server.ep && event.ep_user == &tags[1] && event.user == &tags[2]);
    CHECK(event.len == 1 && byte == 'x');

    vb_ep_set_user(pair.client.ep, &tags[2]);
    OK(vb_flush(pair.client.ep, ASYNC));
    CHECK(AWAIT(&pair.client, VB_EV_DONE).ep_user == &tags[2]);
    expect_no_event(&pair.client);
    expect_no_event(&pair.server);
    pair_close(&pair);
}

TEST(a_ranks_endpoint_to_itself_tells_its_user_pointer_and_its_failures)
{
    struct end end = {0}, other;
    vb_group *group;
    make_rendezvous();
    OK(vb_open(NULL, &end.ctx));
    OK(vb_open(NULL, &other.ctx));
    OK(vb_group_join(end.ctx, VB_GROUP_OPTIONS(.ranks = 1), &group));
    OK(vb_group_ep(group, 0, &end.ep));
    vb_ep_set_user(end.ep, &tags[0]);
    OK(vb_put(end.ep, "x", 1, region_alloc(other.ctx, 8, MEM_ALL).key, 0, ASYNC));
    vb_event event = AWAIT_STATUS(&end, VB_EV_DONE, VB_EACCESS);
    CHECK(event.ep == end.ep && event.ep_user == &tags[0]);
    CHECK_CONTAINS(vb_ep_error(end.ep), "the key was not made by");

    void *large = allocate(LARGE_BYTES);
    OK(vb_ep_pause(end.ep, 1));
    FAILS(vb_send(end.ep, large, LARGE_BYTES, VB_OP(.timeout_ms = 10)), VB_ETIMEDOUT);
    CHECK_CONTAINS(vb_error(), "will never arrive");
    FAILS(vb_close(end.ctx), VB_EACCESS);
    OK(vb_close(other.ctx));
    free(large);
}

TEST(a_refused_call_and_a_quiet_success_yield_no_event)
{
    struct pair pair;
    pair_connect(&pair);
    FAILS(vb_send(pair.client.ep, NULL, 1, ASYNC), VB_EINVAL);
    OK(vb_send(pair.client.ep, "x", 1, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    OK(vb_flush(pair.client.ep, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    AWAIT(&pair.server, VB_EV_MESSAGE);
    expect_no_event(&pair.client);
    pair_close(&pair);
}

TEST(blocking_calls_leave_other_events_queued)
{
    struct pair pair;
    pair_connect(&pair);
    OK(vb_send(pair.client.ep, "x", 1, VB_OP(.flags = VB_ASYNC, .user = &tags[0])));
    send_tagged(pair.server.ep, 8, 1);
    OK(vb_flush(pair.server.ep, NULL));
    OK(vb_flush(pair.client.ep, NULL));
    CHECK(AWAIT(&pair.client, VB_EV_DONE).user == &tags[0]);
    verify(AWAIT(&pair.client, VB_EV_MESSAGE).data, 8, 1);
    pair_close(&pair);
}

TEST(receives_meet_messages_in_the_order_posted_and_before_the_poll)
{
    struct pair pair;
    uint8_t bytes[3][16];
    pair_connect(&pair);
    for (size_t i = 0; i < COUNT(bytes); i++)
        OK(vb_recv(pair.server.ep, bytes[i], 16, NULL, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    for (size_t tag = 0; tag <= COUNT(bytes); tag++)
        send_tagged(pair.client.ep, 16, tag);
    verify(AWAIT(&pair.server, VB_EV_MESSAGE).data, 16, COUNT(bytes));
    for (size_t i = 0; i < COUNT(bytes); i++)
        verify(bytes[i], 16, i);
    pair_close(&pair);
}

TEST(a_deferred_doorbell_rings_on_the_next_poll_or_call)
{
    struct pair pair;
    const vb_op *more = VB_OP(.flags = VB_ASYNC | VB_QUIET | VB_MORE);
    char byte;
    vb_event event;
    pair_connect(&pair);
    OK(vb_send(pair.client.ep, "a", 1, more));
    CHECK_EQ(vb_poll(pair.client.ctx, &event, 1, 0), 0);
    OK(vb_recv(pair.server.ep, &byte, 1, NULL, NULL));
    CHECK_EQ(byte, 'a');
    OK(vb_send(pair.client.ep, "b", 1, more));
    OK(vb_send(pair.client.ep, "c", 1, NULL));
    for (int expected = 'b'; expected <= 'c'; expected++) {
        OK(vb_recv(pair.server.ep, &byte, 1, NULL, NULL));
        CHECK_EQ(byte, expected);
    }
    pair_close(&pair);
}

TEST(a_deferred_doorbell_rings_on_a_call_that_need_not_wait)
{
    struct pair pair;
    const vb_op *more = VB_OP(.flags = VB_ASYNC | VB_QUIET | VB_MORE);
    const vb_op *plain_and_timed[] = {NULL, VB_OP(.timeout_ms = 1000)};
    pair_connect(&pair);
    for (size_t i = 0; i < COUNT(plain_and_timed); i++) {
        send_tagged(pair.server.ep, 0, 0);
        OK(vb_flush(pair.server.ep, NULL));
        OK(vb_poll(pair.client.ctx, NULL, 0, 0));
        OK(vb_send(pair.client.ep, NULL, 0, more));
        OK(vb_recv(pair.client.ep, &(char){0}, 1, NULL, plain_and_timed[i]));
        recv_tagged(pair.server.ep, 0, 0);
    }
    pair_close(&pair);
}

TEST(a_deferred_doorbell_rings_on_refusal)
{
    struct pair pair;
    pair_connect_with(&pair, (struct pair_options){.connect = VB_EP_OPTIONS(.depth = 2)});
    for (int i = 0; i < 2; i++)
        OK(vb_send(pair.client.ep, NULL, 0, VB_OP(.flags = VB_ASYNC | VB_MORE)));
    FAILS(vb_send(pair.client.ep, NULL, 0, VB_OP(.flags = VB_ASYNC | VB_MORE)), VB_EAGAIN);
    for (int i = 0; i < 2; i++)
        recv_tagged(pair.server.ep, 0, 0);
    pair_close(&pair);
}

enum {
    FLOOD_BYTES = 200,
    FLOOD_MAX = 100000
};

/*
 * Send until VB_EAGAIN persists though both ends poll. Returns the number of messages sent. The
 * last call is a refused send, since a late acknowledgement may make room at any later poll.
 */
static size_t flood(struct pair *pair, vb_ep *ep, void (*serve_some)(struct pair *))
{
    static char bytes[FLOOD_BYTES];
    size_t sent = 0;
    fill(bytes, sizeof bytes, 1);
    for (int64_t last_sent = now_ms();;) {
        int rc = vb_send(ep, bytes, sizeof bytes, VB_OP(.flags = VB_ASYNC | VB_QUIET));
        if (rc == 0) {
            CHECK(++sent < FLOOD_MAX);
            last_sent = now_ms();
            continue;
        }
        FAILS(rc, VB_EAGAIN);
        if (now_ms() >= last_sent + (int64_t)scaled(300, 50, 50))
            return sent;
        for (vb_event event; OK(vb_poll(pair->client.ctx, &event, 1, 0));)
            CHECK_EQ(event.kind, VB_EV_WRITABLE);
        serve_some(pair);
    }
}

static void expect_silence(struct pair *pair)
{
    vb_event event;
    CHECK_EQ(vb_poll(pair->server.ctx, &event, 1, 0), 0);
}

static void read_flood(struct pair *pair, size_t count)
{
    while (count--)
        verify(AWAIT(&pair->server, VB_EV_MESSAGE).data, FLOOD_BYTES, 1);
    expect_no_event(&pair->server);
}

TEST(a_paused_endpoint_holds_its_sender_back_and_an_event_says_when_to_retry)
{
    struct pair pair;
    pair_connect_with(&pair, (struct pair_options){.connect = VB_EP_OPTIONS(.depth = 8)});
    OK(vb_ep_pause(pair.server.ep, 1));
    size_t sent = flood(&pair, pair.client.ep, expect_silence);
    CHECK_STR(vb_error_id(), "again");
    recv_tagged(pair.server.ep, FLOOD_BYTES, 1);

    OK(vb_ep_pause(pair.server.ep, 0));
    read_flood(&pair, sent - 1);
    CHECK(AWAIT(&pair.client, VB_EV_WRITABLE).ep == pair.client.ep);
    expect_no_event(&pair.client);
    OK(vb_send(pair.client.ep, "x", 1, ASYNC));
    pair_close(&pair);
}

TEST(a_paused_endpoint_tells_its_end_once_its_last_message_is_received)
{
    struct pair pair;
    pair_connect(&pair);
    OK(vb_ep_pause(pair.server.ep, 1));
    send_tagged(pair.client.ep, 8, 1);
    OK(vb_ep_close(pair.client.ep, NULL));
    expect_no_event(&pair.server);
    recv_tagged(pair.server.ep, 8, 1);
    AWAIT_STATUS(&pair.server, VB_EV_ENDED, VB_ECLOSED);
    pair_close(&pair);
}

static struct {
    const void *data[FLOOD_MAX];
    size_t count;
} kept;

static void keep_all(struct pair *pair)
{
    for (vb_event event; OK(vb_poll(pair->server.ctx, &event, 1, 0));)
        OK(vb_keep(pair->server.ctx, kept.data[kept.count++] = event.data));
}

TEST(kept_messages_slow_their_sender_and_no_other)
{
    struct pair pair;
    pair_connect_with(&pair, (struct pair_options){.connect = VB_EP_OPTIONS(.depth = 8)});
    struct pair second = pair;
    OK(vb_connect(pair.client.ctx, pair.target, NULL, &second.client.ep));
    OK(vb_accept(pair.server.listener, NULL, &second.server.ep));
    size_t sent = flood(&pair, pair.client.ep, keep_all);
    CHECK(kept.count < sent);

    static char received[FLOOD_BYTES];
    void *bytes = filled(FLOOD_BYTES, 2);
    for (size_t round = 0; round < scaled(300, 5000, 5000); round++) {
        OK(vb_send(second.client.ep, bytes, FLOOD_BYTES, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
        int rc;
        do {
            OK(vb_poll(pair.client.ctx, NULL, 0, 0));
            rc = vb_recv(second.server.ep, received, FLOOD_BYTES, NULL, VB_OP(.timeout_ms = 1));
        } while (rc == VB_ETIMEDOUT);
        OK(rc);
        verify(received, FLOOD_BYTES, 2);
    }
    for (size_t i = 0; i < kept.count; i++) {
        verify(kept.data[i], FLOOD_BYTES, 1);
        OK(vb_release(pair.server.ctx, kept.data[i]));
    }
    read_flood(&pair, sent - kept.count);
    pair_close(&pair);
    free(bytes);
}

/* Enough to pass through every receive buffer that is not held. */
static void churn(struct pair *pair)
{
    for (size_t round = 0; round < scaled(150, 1500, 1500); round++)
        expect_working(pair);
}

TEST(a_lent_message_lasts_through_other_calls_until_the_next_poll)
{
    struct pair pair;
    pair_connect(&pair);
    send_tagged(pair.client.ep, 40, 7);
    vb_event event = AWAIT(&pair.server, VB_EV_MESSAGE);
    churn(&pair);
    verify(event.data, 40, 7);
    pair_close(&pair);
}

TEST(a_kept_message_outlives_polls_and_its_endpoint)
{
    struct pair pair;
    pair_connect(&pair);
    send_tagged(pair.client.ep, 40, 7);
    void *data = AWAIT(&pair.server, VB_EV_MESSAGE).data;
    OK(vb_keep(pair.server.ctx, data));
    expect_no_event(&pair.server);
    OK(vb_ep_close(pair.server.ep, NULL));
    OK(vb_ep_close(pair.client.ep, NULL));
    expect_no_event(&pair.server);
    OK(vb_connect(pair.client.ctx, pair.target, NULL, &pair.client.ep));
    OK(vb_accept(pair.server.listener, NULL, &pair.server.ep));
    churn(&pair);
    verify(data, 40, 7);
    OK(vb_release(pair.server.ctx, data));
    pair_close(&pair);
}

TEST(keeping_or_releasing_the_wrong_pointer_is_refused)
{
    struct pair pair;
    pair_connect(&pair);
    vb_ctx *ctx = pair.server.ctx;
    send_tagged(pair.client.ep, 40, 7);
    char *data = AWAIT(&pair.server, VB_EV_MESSAGE).data;
    FAILS(vb_keep(ctx, data + 1), VB_EINVAL);
    FAILS(vb_keep(ctx, NULL), VB_EINVAL);
    FAILS(vb_release(ctx, data), VB_EINVAL);
    OK(vb_keep(ctx, data));
    FAILS(vb_keep(ctx, data), VB_EINVAL);
    OK(vb_release(ctx, data));
    FAILS(vb_release(ctx, data), VB_EINVAL);
    pair_close(&pair);
}

TEST(an_async_call_given_a_lent_message_extends_the_loan)
{
    struct pair pair;
    struct end stalled;
    pair_connect(&pair);
    OK(vb_listen(pair.client.ctx, listen_address(0), VB_EP_OPTIONS(.flags = VB_ASK),
                 &stalled.listener));
    OK(vb_connect(pair.server.ctx, target_of(own_host(), vb_listener_port(stalled.listener)),
                  VB_EP_OPTIONS(.flags = VB_ASYNC), &stalled.ep));
    for (enum form form = PLAIN; form < FORMS; form += SCATTERED) {
        static struct buffer buffers[FORMS];
        struct buffer *buffer = &buffers[form];
        send_tagged(pair.client.ep, 40, 7);
        present(buffer, form, AWAIT(&pair.server, VB_EV_MESSAGE).data, 40, NULL);
        buffer->op.flags |= VB_ASYNC | VB_QUIET;
        OK(vb_send(stalled.ep, buffer->buf, buffer->len, &buffer->op));
    }
    expect_no_event(&pair.server);
    churn(&pair);

    vb_ep *forwarded;
    OK(vb_accept(stalled.listener, NULL, &forwarded));
    AWAIT(&pair.server, VB_EV_CONNECTED);
    for (int i = 0; i < 2; i++)
        recv_tagged(forwarded, 40, 7);
    pair_close(&pair);
}
