/* The counters of an endpoint. */
#include "looking.h"

#define EXPECT_BYTES(ep, sent, received) \
    (CHECK_EQ(info_of(ep)->bytes_sent, sent), CHECK_EQ(info_of(ep)->bytes_received, received))

TEST(messages_count_exactly_on_every_path)
{
    static const size_t lens[] = {0, 1, 8, 64, 200, 1000, 5000, 30000, LARGE_BYTES};
    struct pair pair;
    uint64_t total = 0;
    pair_connect(&pair);
    struct region region = region_alloc(pair.client.ctx, LARGE_BYTES, 0);
    struct region sink = region_alloc(pair.server.ctx, LARGE_BYTES, 0);
    for (size_t i = 0; i < COUNT(lens); i++) {
        for (int is_registered = 0; is_registered < 2; is_registered++) {
            OK(vb_send(pair.client.ep, region.bytes, lens[i],
                       VB_OP(.flags = VB_ASYNC, .mem = is_registered ? region.mem : NULL)));
            OK(vb_recv(pair.server.ep, sink.bytes, LARGE_BYTES, NULL,
                       is_registered ? VB_OP(.mem = sink.mem) : NULL));
            AWAIT(&pair.client, VB_EV_DONE);
            total += lens[i];
        }
        if (lens[i] <= 5000) {
            send_tagged(pair.client.ep, lens[i], 1);
            recv_tagged(pair.server.ep, lens[i], 1);
            total += lens[i];
        }
        EXPECT_BYTES(pair.client.ep, total, 0);
        EXPECT_BYTES(pair.server.ep, 0, total);
    }
    pair_close(&pair);
}

TEST(small_messages_count_exactly_across_many_windows)
{
    struct pair pair;
    uint64_t total = 0;
    char bytes[32] = "";
    pair_connect(&pair);
    uint64_t rounds = info_of(pair.client.ep)->window_bytes_max / 128 / 2;
    for (size_t i = 0; i < rounds; total += i++ % sizeof bytes) {
        OK(vb_send(pair.client.ep, bytes, i % sizeof bytes, NULL));
        OK(vb_recv(pair.server.ep, bytes, sizeof bytes, NULL, NULL));
        OK(vb_send(pair.server.ep, bytes, 8, NULL));
        OK(vb_recv(pair.client.ep, bytes, sizeof bytes, NULL, NULL));
    }
    EXPECT_BYTES(pair.client.ep, total, 8 * rounds);
    EXPECT_BYTES(pair.server.ep, 8 * rounds, total);
    pair_close(&pair);
}

TEST(tags_are_not_payload)
{
    static const size_t lens[] = {0, 8, 5000, LARGE_BYTES};
    static char bytes[LARGE_BYTES], sink[LARGE_BYTES];
    struct pair pair;
    uint64_t total = 0;
    pair_connect(&pair);
    for (size_t i = 0; i < COUNT(lens); total += lens[i++]) {
        const vb_op *op = VB_OP(.flags = VB_TAGGED, .tag = i);
        OK(vb_recv(pair.server.ep, sink, sizeof sink, NULL,
                   VB_OP(.flags = VB_TAGGED | VB_ASYNC, .tag = i)));
        CHECK_EQ(info_of(pair.server.ep)->open_receives, 1);
        OK(vb_send(pair.client.ep, bytes, lens[i], op));
        AWAIT(&pair.server, VB_EV_DONE);
        OK(vb_send(pair.client.ep, bytes, lens[i], VB_OP(.flags = VB_TAGGED | VB_ASYNC, .tag = i)));
        OK(vb_recv(pair.server.ep, sink, sizeof sink, NULL, op));
        AWAIT(&pair.client, VB_EV_DONE);
    }
    expect_working(&pair);
    EXPECT_BYTES(pair.client.ep, 2 * total + 33, 34);
    EXPECT_BYTES(pair.server.ep, 34, 2 * total + 33);
    pair_close(&pair);
}

TEST(puts_gets_and_lists_count_at_the_end_that_makes_them)
{
    struct pair pair;
    char bytes[3000] = "";
    pair_connect(&pair);
    vb_ep *ep = pair.client.ep;
    const void *key = region_alloc(pair.server.ctx, 4096, MEM_ALL).key;
    const vb_piece pieces[] = {{bytes, 0, 10}, {bytes + 100, 1000, 20}};
    OK(vb_put(ep, bytes, 3000, key, 0, VB_OP(.flags = VB_NOTIFY)));
    OK(vb_get(ep, bytes, 500, key, 0, NULL));
    OK(vb_put_list(ep, pieces, 2, key, NULL));
    OK(vb_get_list(ep, pieces, 1, key, NULL));
    FAILS(vb_put(ep, bytes, 3000, key, 3000, NULL), VB_ERANGE);
    AWAIT(&pair.server, VB_EV_NOTIFY);
    EXPECT_BYTES(ep, 3030, 510);
    EXPECT_BYTES(pair.server.ep, 0, 0);
    pair_close(&pair);
}

TEST(carried_bytes_count_a_transfer_that_has_not_succeeded)
{
    static char bytes[8];
    static vb_piece pieces[100000];
    struct pair pair;
    pair_connect(&pair);
    vb_ep *ep = pair.client.ep;
    const void *key = region_alloc(pair.server.ctx, 4096, MEM_ALL).key;
    for (size_t i = 0; i < COUNT(pieces); i++)
        pieces[i] = (vb_piece){bytes, 0, sizeof bytes};
    for (vb_event event = {0}; !event.status;) { /* until the cancel comes in time */
        uint64_t carried = info_of(ep)->bytes_carried, received = info_of(ep)->bytes_received;
        OK(vb_get_list(ep, pieces, COUNT(pieces), key, VB_OP(.flags = VB_ASYNC, .user = ep)));
        while (info_of(ep)->bytes_carried < carried + 200)
            OK(vb_poll(pair.server.ctx, NULL, 0, 0));
        OK(vb_cancel(ep, ep));
        CHECK_EQ(vb_poll(pair.client.ctx, &event, 1, VB_FOREVER), 1);
        CHECK_EQ(info_of(ep)->bytes_received - received, event.status ? 0 : 8 * COUNT(pieces));
    }
    pair_close(&pair);
}

TEST(what_waits_is_counted_and_holds_part_of_the_window)
{
    struct pair pair;
    char bytes[100] = "";
    pair_connect(&pair);
    const vb_ep_info *info = info_of(pair.client.ep);
    CHECK_STR(info->state, "connected");
    CHECK(info->credits_max && info->credits == info->credits_max);
    CHECK(info->window_bytes_max && info->window_bytes == info->window_bytes_max);

    for (int i = 0; i < 3; i++)
        OK(vb_send(pair.client.ep, bytes, sizeof bytes, NULL));
    OK(vb_recv(pair.client.ep, bytes, sizeof bytes, NULL, ASYNC));
    struct region region = region_alloc(pair.client.ctx, 2 * MIB, 0);
    OK(vb_send(pair.client.ep, region.bytes, 2 * MIB, ASYNC));
    while (info_of(pair.server.ep)->waiting_messages < 4)
        OK(vb_poll(pair.server.ctx, NULL, 0, 0));
    CHECK_EQ(info_of(pair.server.ep)->bytes_received, 300);
    info = info_of(pair.client.ep);
    CHECK(info->open_operations == 1 && info->open_receives == 1);
    CHECK_RANGE(info->window_bytes_max - info->window_bytes, 300, 2000);
    OK(vb_ep_close(pair.client.ep, VB_OP(.flags = VB_ABORT)));
    pair_close(&pair);
}

static void await_waiting(struct pair *pair, uint64_t count)
{
    while (info_of(pair->server.ep)->waiting_messages != count) {
        OK(vb_poll(pair->client.ctx, NULL, 0, 0));
        OK(vb_poll(pair->server.ctx, NULL, 0, 0));
    }
}

TEST(the_counts_follow_messages_that_are_received_or_recalled_in_any_order)
{
    static char bytes[2 * MIB];
    struct pair pair;
    pair_connect(&pair);
    vb_ep *ep = pair.client.ep;
    for (uint32_t flags = 0; flags <= VB_TAGGED; flags += VB_TAGGED) {
        const vb_op *op = VB_OP(.flags = flags);
        OK(vb_send(ep, bytes, 8, op));
        OK(vb_send(ep, bytes, sizeof bytes, VB_OP(.flags = flags | VB_ASYNC, .user = bytes)));
        OK(vb_send(ep, bytes, 8, op));
        await_waiting(&pair, 3);
        OK(vb_cancel(ep, bytes));
        AWAIT_STATUS(&pair.client, VB_EV_DONE, VB_ECANCELED);
        for (int left = 2; left > 0; left--) {
            CHECK_EQ(info_of(pair.server.ep)->waiting_messages, left);
            OK(vb_recv(pair.server.ep, bytes, 8, NULL, op));
        }
        CHECK_EQ(info_of(pair.server.ep)->waiting_messages, 0);
    }
    for (int i = 0; i < 3; i++)
        OK(vb_recv(ep, bytes, 8, NULL, VB_OP(.flags = VB_TAGGED | VB_ASYNC, .user = bytes + i)));
    OK(vb_cancel(ep, bytes + 1));
    CHECK_EQ(info_of(ep)->open_receives, 2);
    pair_close(&pair);
}

TEST(counters_outlast_the_connection)
{
    struct pair pair;
    pair_connect(&pair);
    expect_working(&pair);
    OK(vb_ep_close(pair.server.ep, VB_OP(.flags = VB_ABORT)));
    FAILS(vb_recv(pair.client.ep, NULL, 0, NULL, NULL), VB_EPEER);
    EXPECT_BYTES(pair.client.ep, 33, 34);

    const vb_status *status;
    OK(vb_ctx_status(pair.client.ctx, &status));
    CHECK(status->pid == getpid() && !status->status && status->endpoint_count == 1);
    const vb_ep_info *ep = status->endpoints[0];
    CHECK(ep->bytes_sent == 33 && ep->bytes_received == 34 && !ep->credits);
    CHECK(ep->bytes_carried >= 33);
    CHECK_STR(ep->state, "failed");
    CHECK_STR(ep->failure, vb_ep_error(pair.client.ep));
    vb_status_free(status);
    vb_close(pair.client.ctx);
    OK(vb_close(pair.server.ctx));
}

TEST(a_rank_counts_what_it_sends_to_itself_on_one_endpoint)
{
    vb_ctx *ctx;
    vb_group *group;
    vb_ep *ep;
    make_rendezvous();
    setenv("VERBENA_RANK", "0", 1);
    OK(vb_open(NULL, &ctx));
    OK(vb_group_join(ctx, VB_GROUP_OPTIONS(.ranks = 1), &group));
    OK(vb_group_ep(group, 0, &ep));
    CHECK_STR(info_of(ep)->state, "unused");
    send_tagged(ep, 40, 1);
    recv_tagged(ep, 40, 1);
    const vb_status *status = look_at(getpid());
    CHECK_EQ(status->endpoint_count, 1);
    CHECK(status->endpoints[0]->bytes_sent == 40 && status->endpoints[0]->bytes_received == 40);
    OK(vb_close(ctx));
}

TEST(wrong_arguments_are_refused)
{
    const vb_status *status;
    FAILS(vb_ctx_status(NULL, &status), VB_EINVAL);
    FAILS(vb_status_query(NULL, NULL), VB_EINVAL);
    FAILS(vb_status_query(VB_STATUS_OPTIONS(.pid = -1), &status), VB_EINVAL);
    FAILS(vb_status_query(VB_STATUS_OPTIONS(.pid = INT32_MAX), &status), VB_EUNREACH);
    CHECK_CONTAINS(vb_error(), "there is no process");
    FAILS(vb_status_query(VB_STATUS_OPTIONS(.pid = getpid()), &status), VB_EUNREACH);
    CHECK_CONTAINS(vb_error(), "no open context");
    CHECK(!status);
    vb_status_free(NULL);
}
