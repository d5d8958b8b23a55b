/* Messages of every size arrive whole and in order, whoever sends first. */
#include "support/support.h"

#include <stdio.h>

enum {
    SIZES_MAX = 1024,
    GUARD = 0x5a
};

struct sizes {
    size_t at[SIZES_MAX], count, largest;
};

static void add_around(struct sizes *sizes, size_t middle)
{
    /* A frame's head is 8 bytes. */
    static const int distances[] = {-9, -8, -7, -1, 0, 1, 8, 9};
    for (size_t i = 0; i < COUNT(distances); i += scaled(2, 1, 1))
        if (middle + distances[i] <= sizes->largest)
            sizes->at[sizes->count++] = middle + distances[i];
}

/* Around the inline limits, each queue's size and its double, and every power of two. */
static void list_sizes(vb_ep *ep, struct sizes *sizes)
{
    *sizes = (struct sizes){.largest = scaled(64 * KIB, MIB, 32 * MIB) + 9};
    for (size_t len = 0; len <= 300; len += scaled(8, 1, 1))
        sizes->at[sizes->count++] = len;
    for (size_t len = 512; len < sizes->largest; len *= 2)
        add_around(sizes, len);
    for (const char *queue = info_of(ep)->queues; queue; queue = strchr(queue + 1, ':')) {
        size_t size = strtoul(strchr(queue, ',') + 1, NULL, 10);
        add_around(sizes, size);
        add_around(sizes, 2 * size);
    }
}

/* Each size in each pairing of forms, starting at an odd address. */
static void exchange_sizes(struct end *end, bool sends)
{
    struct sizes sizes;
    list_sizes(end->ep, &sizes);
    struct region region = region_alloc(end->ctx, sizes.largest + 2, 0);
    uint8_t *bytes = region.bytes + 1;
    for (size_t tag = 0; tag < sizes.count * FORMS * FORMS; tag += scaled(2, 1, 1)) {
        size_t len = sizes.at[tag / FORMS / FORMS], received;
        struct buffer buffer;
        present(&buffer, (sends ? tag : tag / FORMS) % FORMS, bytes, len, region.mem);
        if (sends) {
            fill(bytes, len, tag);
            OK(vb_send(end->ep, buffer.buf, buffer.len, &buffer.op));
            continue;
        }
        bytes[-1] = bytes[len] = GUARD;
        OK(vb_recv(end->ep, buffer.buf, buffer.len, &received, &buffer.op));
        CHECK_EQ(received, len);
        verify(bytes, len, tag);
        CHECK(bytes[-1] == GUARD && bytes[len] == GUARD);
    }
    OK(vb_close(end->ctx));
}

ROLE(receiver_of_sizes)
{
    struct end end = serve(NULL);
    exchange_sizes(&end, false);
}

TEST(every_size_around_each_protocol_switch_arrives_whole_and_in_order)
{
    struct peer *receiver = peer_start(receiver_of_sizes);
    struct end end = dial(receiver, NULL);
    exchange_sizes(&end, true);
    peer_join(receiver);
}

static void send_first_then_receive(struct end *end)
{
    const struct {
        size_t len, count;
    } rounds[] = {{5, 1},
                  {0, scaled(600, 20000, 200000)},
                  {3000, scaled(300, 3000, 15000)},
                  {LARGE_BYTES, scaled(2, 20, 200)},
                  {scaled(1, 16, 64) * MIB, 1}};
    for (size_t i = 0; i < COUNT(rounds); i++) {
        for (size_t tag = 0; tag < rounds[i].count; tag++)
            send_tagged(end->ep, rounds[i].len, tag);
        for (size_t tag = 0; tag < rounds[i].count; tag++)
            recv_tagged(end->ep, rounds[i].len, tag);
    }
    OK(vb_close(end->ctx));
}

ROLE(first_sender)
{
    struct end end = serve(NULL);
    send_first_then_receive(&end);
}

TEST(both_ends_may_send_first_within_the_budget)
{
    struct peer *peer = peer_start(first_sender);
    struct end end = dial(peer, NULL);
    send_first_then_receive(&end);
    peer_join(peer);
}

#define SMALL_BUDGET VB_OPTIONS(.intake_bytes = 100000)

/* Whichever end gives up first names the cause, and the other then finds its peer gone. */
static bool send_past_the_budget(struct end *end, size_t len)
{
    void *bytes = allocate(len);
    int rc = 0;
    for (size_t sent = 0; rc == 0 && sent < 16 * MIB; sent += len)
        rc = vb_send(end->ep, bytes, len, NULL);
    bool names_cause = rc == VB_ETIMEDOUT && strstr(vb_error(), "intake_bytes");
    if (!names_cause)
        FAILS(rc, VB_EPEER);
    vb_ep_close(end->ep, VB_OP(.flags = VB_ABORT));
    vb_close(end->ctx);
    free(bytes);
    return names_cause;
}

ROLE(sender_past_the_budget)
{
    struct end end = serve(SMALL_BUDGET);
    peer_send(parent, send_past_the_budget(&end, peer_recv(parent)));
}

static void expect_deadlock_named(size_t len)
{
    shorten_timeout();
    struct peer *peer = peer_start(sender_past_the_budget);
    struct end end = dial(peer, SMALL_BUDGET);
    peer_send(peer, len);
    CHECK(send_past_the_budget(&end, len) + peer_recv(peer) >= 1);
    peer_join(peer);
}

TEST(past_the_budget_large_first_sends_time_out_and_name_the_cause)
{
    expect_deadlock_named(LARGE_BYTES);
}

TEST(past_the_budget_small_first_sends_time_out_and_name_the_cause)
{
    expect_deadlock_named(250);
}

TEST(a_finished_send_travels_with_no_further_call)
{
    struct pair pair;
    pair_connect(&pair);
    for (size_t len = 1; len <= 256; len *= 2) {
        send_tagged(pair.client.ep, len, len);
        recv_tagged(pair.server.ep, len, len);
    }
    pair_close(&pair);
}

TEST(a_receive_that_is_too_small_tells_the_length_and_leaves_the_message)
{
    struct pair pair;
    pair_connect(&pair);
    const size_t lens[] = {1, 200, LARGE_BYTES};
    for (size_t i = 0; i < COUNT(lens); i++) {
        size_t len = lens[i], needed = 0;
        void *sent = filled(len, i), *received = allocate(len);
        char figure[24];
        snprintf(figure, sizeof figure, "%zu", len);
        OK(vb_send(pair.client.ep, sent, len, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
        FAILS(vb_recv(pair.server.ep, received, len - 1, &needed, NULL), VB_ERANGE);
        CHECK_EQ(needed, len);
        CHECK_CONTAINS(vb_error(), figure);
        OK(vb_recv(pair.server.ep, NULL, 0, NULL, ASYNC));
        OK(vb_recv(pair.server.ep, received, len, NULL, ASYNC));
        CHECK_EQ(AWAIT_STATUS(&pair.server, VB_EV_DONE, VB_ERANGE).len, len);
        CHECK_EQ(AWAIT(&pair.server, VB_EV_DONE).len, len);
        verify(received, len, i);
        OK(vb_flush(pair.client.ep, NULL));
        free(sent);
        free(received);
    }
    pair_close(&pair);
}

TEST(a_large_message_is_an_event_with_its_length_and_its_send_waits_for_the_receive)
{
    struct pair pair;
    void *sent = filled(LARGE_BYTES, 1), *received = allocate(LARGE_BYTES);
    pair_connect(&pair);
    OK(vb_send(pair.client.ep, sent, LARGE_BYTES, ASYNC));
    send_tagged(pair.client.ep, 7, 2);
    vb_event event = AWAIT(&pair.server, VB_EV_LARGE);
    CHECK(event.ep == pair.server.ep && event.len == LARGE_BYTES && !event.data);
    expect_no_event(&pair.server);
    expect_no_event(&pair.client);
    OK(vb_ep_pause(pair.server.ep, 1));
    OK(vb_recv(pair.server.ep, received, LARGE_BYTES, NULL, ASYNC));
    AWAIT(&pair.client, VB_EV_DONE);
    AWAIT(&pair.server, VB_EV_DONE);
    verify(received, LARGE_BYTES, 1);
    recv_tagged(pair.server.ep, 7, 2);
    pair_close(&pair);
    free(sent);
    free(received);
}

TEST(a_sender_is_refused_past_the_largest_message_and_carries_on)
{
    struct pair pair;
    char bytes[101] = "";
    pair_connect_with(&pair, (struct pair_options){.listen = VB_EP_OPTIONS(.max_message = 50),
                                                   .connect = VB_EP_OPTIONS(.max_message = 100)});
    FAILS(vb_send(pair.client.ep, bytes, 51, NULL), VB_ELIMIT);
    CHECK_CONTAINS(vb_error(), "50");
    FAILS(vb_send(pair.server.ep, bytes, 101, NULL), VB_ELIMIT);
    CHECK(vb_send(pair.client.ep, bytes, VB_MESSAGE_MAX + 1, NULL) < 0);
    send_tagged(pair.client.ep, 50, 1);
    recv_tagged(pair.server.ep, 50, 1);
    expect_working(&pair);
    pair_close(&pair);
}

TEST(a_receive_timeout_is_harmless)
{
    struct pair pair;
    char bytes[64];
    pair_connect(&pair);
    int64_t start = now_ms();
    FAILS(vb_recv(pair.server.ep, bytes, sizeof bytes, NULL, VB_OP(.timeout_ms = 30)),
          VB_ETIMEDOUT);
    CHECK_RANGE(now_ms() - start, 30, 30 + LATENESS_MS);
    CHECK(!vb_ep_error(pair.server.ep));
    expect_working(&pair);
    pair_close(&pair);
}

TEST(a_scatter_list_may_be_empty_or_long)
{
    struct pair pair;
    struct iovec parts[200];
    uint8_t bytes[COUNT(parts)];
    size_t len = 1;
    fill(bytes, sizeof bytes, 1);
    for (size_t i = 0; i < COUNT(parts); i++)
        parts[i] = (struct iovec){bytes + i, 1};
    pair_connect(&pair);
    OK(vb_send(pair.client.ep, parts, 0, VB_OP(.flags = VB_IOV)));
    OK(vb_send(pair.client.ep, parts, COUNT(parts), VB_OP(.flags = VB_IOV)));
    memset(bytes, 0, sizeof bytes);
    OK(vb_recv(pair.server.ep, parts, COUNT(parts), &len, VB_OP(.flags = VB_IOV)));
    CHECK_EQ(len, 0);
    OK(vb_recv(pair.server.ep, parts, COUNT(parts), &len, VB_OP(.flags = VB_IOV)));
    CHECK_EQ(len, sizeof bytes);
    verify(bytes, sizeof bytes, 1);
    parts[0].iov_len = parts[1].iov_len = SIZE_MAX / 2 + 1;
    CHECK(vb_send(pair.client.ep, parts, 2, VB_OP(.flags = VB_IOV)) < 0);
    expect_working(&pair);
    pair_close(&pair);
}
