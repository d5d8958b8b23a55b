/* vb_cancel(): what stops, what runs to its end, and that the endpoint goes on. */
#include "support/support.h"

#define ASYNC_AS(pointer) VB_OP(.flags = VB_ASYNC, .user = (pointer))

static char users[4];

static void expect_done(struct end *end, void *user, int status)
{
    CHECK(AWAIT_STATUS(end, VB_EV_DONE, status).user == user);
}

TEST(a_receive_that_no_message_has_met_is_cancelled_and_the_others_keep_their_order)
{
    struct pair pair;
    char bytes[3][8];
    pair_connect(&pair);
    for (int i = 0; i < 3; i++)
        OK(vb_recv(pair.server.ep, bytes[i], 8, NULL, ASYNC_AS(&users[i])));
    OK(vb_cancel(pair.server.ep, &users[1]));
    OK(vb_cancel(pair.server.ep, &users[1]));
    OK(vb_cancel(pair.server.ep, &users[3]));
    expect_done(&pair.server, &users[1], VB_ECANCELED);
    CHECK_CONTAINS(vb_ep_error(pair.server.ep), "cancelled");
    for (int i = 0; i < 3; i += 2) {
        send_tagged(pair.client.ep, 8, i);
        expect_done(&pair.server, &users[i], 0);
        verify(bytes[i], 8, i);
    }
    FAILS(vb_cancel(NULL, NULL), VB_EINVAL);
    pair_close(&pair);
}

TEST(a_cancel_concerns_only_its_own_endpoint)
{
    struct pair pair;
    vb_ep *second;
    char byte;
    pair_connect(&pair);
    OK(vb_connect(pair.client.ctx, pair.target, NULL, &second));
    OK(vb_recv(pair.client.ep, &byte, 1, NULL, ASYNC));
    OK(vb_recv(second, &byte, 1, NULL, ASYNC));
    OK(vb_cancel(second, NULL));
    CHECK(AWAIT_STATUS(&pair.client, VB_EV_DONE, VB_ECANCELED).ep == second);
    OK(vb_send(pair.server.ep, "x", 1, NULL));
    CHECK(AWAIT(&pair.client, VB_EV_DONE).ep == pair.client.ep);
    pair_close(&pair);
}

TEST(each_of_many_receives_is_cancelled_by_its_own_pointer)
{
    enum {
        MANY = 20000
    };
    static char bytes[MANY];
    struct pair pair;
    vb_event event;
    pair_connect_with(&pair, (struct pair_options){.connect = VB_EP_OPTIONS(.depth = MANY)});
    for (int i = 0; i < MANY; i++) {
        OK(vb_recv(pair.client.ep, &bytes[i], 1, NULL, ASYNC_AS(&bytes[i])));
        if (i % 100 == 0) /* The index grows meanwhile. */
            OK(vb_cancel(pair.client.ep, users));
    }
    for (int i = 0; i < MANY; i++) {
        char *user = &bytes[i * 7919 % MANY];
        OK(vb_cancel(pair.client.ep, user));
        CHECK_EQ(vb_poll(pair.client.ctx, &event, 1, 0), 1);
        CHECK(event.status == VB_ECANCELED && event.user == user);
    }
    expect_working(&pair);
    pair_close(&pair);
}

TEST(a_large_message_that_waits_is_recalled_and_never_arrives)
{
    struct pair pair;
    pair_connect(&pair);
    for (enum form form = 0; form < FORMS; form++) {
        struct region region = region_alloc(pair.client.ctx, MIB, 0);
        struct buffer buffer;
        present(&buffer, form, region.bytes, MIB, region.mem);
        buffer.op.flags |= VB_ASYNC | VB_QUIET;
        buffer.op.user = users;
        OK(vb_send(pair.client.ep, buffer.buf, buffer.len, &buffer.op));
        send_tagged(pair.client.ep, 10, form);
        OK(vb_cancel(pair.client.ep, users));
        expect_done(&pair.client, users, VB_ECANCELED);
        OK(vb_mem_free(region.mem));
        OK(vb_flush(pair.client.ep, NULL));
        CHECK_EQ(AWAIT(&pair.server, VB_EV_MESSAGE).len, 10);
    }
    pair_close(&pair);
}

TEST(a_message_whose_length_the_peer_was_told_is_delivered)
{
    struct pair pair;
    size_t len;
    void *bytes = filled(MIB, 7);
    pair_connect(&pair);
    for (int is_polled = 0; is_polled < 2; is_polled++) {
        OK(vb_send(pair.client.ep, bytes, MIB, ASYNC));
        if (is_polled)
            AWAIT(&pair.server, VB_EV_LARGE);
        else
            FAILS(vb_recv(pair.server.ep, NULL, 0, &len, NULL), VB_ERANGE);
        OK(vb_cancel(pair.client.ep, NULL));
        AWAIT(&pair.client, VB_EV_DONE);
        recv_tagged(pair.server.ep, MIB, 7);
    }
    pair_close(&pair);
    free(bytes);
}

TEST(a_recall_buffers_only_its_own_message_even_on_a_paused_endpoint)
{
    struct pair pair;
    void *bytes = filled(MIB, 7);
    pair_connect(&pair);
    for (int is_paused = 0; is_paused < 2; is_paused++) {
        for (int i = 0; i < 2; i++)
            OK(vb_send(pair.client.ep, bytes, MIB, ASYNC_AS(&users[i])));
        AWAIT(&pair.server, VB_EV_LARGE);
        OK(vb_ep_pause(pair.server.ep, is_paused));
        for (int i = 0; i < 2; i++) {
            OK(vb_cancel(pair.client.ep, &users[i]));
            expect_done(&pair.client, &users[i], i ? VB_ECANCELED : 0);
        }
        recv_tagged(pair.server.ep, MIB, 7);
    }
    expect_working(&pair);
    pair_close(&pair);
    free(bytes);
}

TEST(a_recall_that_a_receive_forestalls_leaves_the_message_whole)
{
    struct pair pair;
    void *bytes = filled(MIB, 3), *into = allocate(MIB);
    pair_connect(&pair);
    OK(vb_recv(pair.server.ep, into, MIB, NULL, ASYNC));
    OK(vb_send(pair.client.ep, bytes, MIB, ASYNC));
    OK(vb_cancel(pair.client.ep, NULL));
    AWAIT(&pair.client, VB_EV_DONE);
    CHECK_EQ(AWAIT(&pair.server, VB_EV_DONE).len, MIB);
    verify(into, MIB, 3);
    pair_close(&pair);
    free(bytes);
    free(into);
}

TEST(sends_behind_a_full_window_are_cancelled_and_the_rest_arrive)
{
    enum {
        SENDS = 900,
        BYTES = 2000
    };
    struct pair pair;
    uint8_t *bytes = allocate((size_t)SENDS * BYTES);
    pair_connect(&pair);
    for (size_t i = 0; i < SENDS; i++) {
        fill(bytes + i * BYTES, BYTES, i);
        OK(vb_send(pair.client.ep, bytes + i * BYTES, BYTES, ASYNC));
    }
    OK(vb_cancel(pair.client.ep, NULL));
    int sent = 0;
    for (int i = 0; i < SENDS; i++) {
        vb_event event;
        CHECK_EQ(vb_poll(pair.client.ctx, &event, 1, VB_FOREVER), 1);
        CHECK(event.status == 0 || event.status == VB_ECANCELED);
        sent += event.status == 0;
    }
    CHECK_RANGE(sent, 1, SENDS - 1);
    for (int i = 0; i < sent; i++)
        recv_tagged(pair.server.ep, BYTES, i);
    expect_working(&pair);
    pair_close(&pair);
    free(bytes);
}

TEST(a_cancelled_flush_lets_what_waited_behind_it_go)
{
    struct pair pair;
    void *bytes = filled(MIB, 1);
    pair_connect(&pair);
    struct region target = region_alloc(pair.server.ctx, 8, MEM_ALL);
    OK(vb_send(pair.client.ep, bytes, MIB, ASYNC_AS(&users[0])));
    OK(vb_flush(pair.client.ep, ASYNC_AS(&users[1])));
    const vb_op *notifies = VB_OP(.flags = VB_ASYNC | VB_NOTIFY, .user = &users[2]);
    OK(vb_put(pair.client.ep, "a", 1, target.key, 0, notifies));
    OK(vb_fetch_add(pair.client.ep, 1, NULL, target.key, 0, ASYNC_AS(&users[2])));
    OK(vb_put(pair.client.ep, "b", 1, target.key, 1, ASYNC_AS(&users[3])));
    OK(vb_cancel(pair.client.ep, &users[2]));
    OK(vb_cancel(pair.client.ep, &users[1]));
    expect_done(&pair.client, &users[2], VB_ECANCELED);
    expect_done(&pair.client, &users[2], VB_ECANCELED);
    expect_done(&pair.client, &users[1], VB_ECANCELED);
    expect_done(&pair.client, &users[3], 0);
    recv_tagged(pair.server.ep, MIB, 1);
    expect_done(&pair.client, &users[0], 0);
    OK(vb_flush(pair.client.ep, NULL));
    send_tagged(pair.client.ep, 5, 2);
    AWAIT(&pair.server, VB_EV_MESSAGE); /* and no notification */
    CHECK_MEM(target.bytes, "\0b", 2);
    pair_close(&pair);
    free(bytes);
}

TEST(a_flush_passes_a_quiet_receive_that_was_cancelled)
{
    struct pair pair;
    char byte;
    pair_connect(&pair);
    OK(vb_recv(pair.client.ep, &byte, 1, NULL, VB_OP(.flags = VB_ASYNC | VB_QUIET, .user = users)));
    OK(vb_flush(pair.client.ep, ASYNC));
    OK(vb_cancel(pair.client.ep, users));
    expect_done(&pair.client, users, VB_ECANCELED);
    expect_done(&pair.client, NULL, 0);
    pair_close(&pair);
}

TEST(a_long_get_stops_between_pieces_and_a_posted_one_ends_as_usual)
{
    struct pair pair;
    size_t len = 16 * MIB;
    uint8_t *bytes = allocate(len);
    vb_event event;
    pair_connect(&pair);
    struct region source = region_alloc(pair.server.ctx, len, MEM_ALL);
    fill(source.bytes, 64, 9);
    OK(vb_get(pair.client.ep, bytes, 64, source.key, 0, NULL));
    memset(bytes, 0, 64);
    OK(vb_get(pair.client.ep, bytes, 64, source.key, 0, ASYNC));
    OK(vb_cancel(pair.client.ep, NULL));
    AWAIT(&pair.client, VB_EV_DONE);
    verify(bytes, 64, 9);

    bytes[len - 1] = 1;
    OK(vb_get(pair.client.ep, bytes, len, source.key, 0, ASYNC));
    OK(vb_cancel(pair.client.ep, NULL));
    CHECK_EQ(vb_poll(pair.client.ctx, &event, 1, VB_FOREVER), 1);
    CHECK_EQ(event.status, bytes[len - 1] ? VB_ECANCELED : 0);
    free(bytes);
    expect_working(&pair);
    pair_close(&pair);
}

TEST(a_cancelled_send_gives_a_lent_message_back)
{
    struct pair pair;
    void *bytes = allocate(MIB);
    pair_connect(&pair);
    send_tagged(pair.server.ep, 100, 1);
    OK(vb_send(pair.client.ep, bytes, MIB, ASYNC));
    OK(vb_flush(pair.client.ep, ASYNC));
    vb_event lent = AWAIT(&pair.client, VB_EV_MESSAGE);
    OK(vb_send(pair.client.ep, lent.data, lent.len, ASYNC));
    OK(vb_cancel(pair.client.ep, NULL));
    for (int i = 0; i < 3; i++)
        AWAIT_STATUS(&pair.client, VB_EV_DONE, VB_ECANCELED);
    expect_working(&pair);
    pair_close(&pair);
    free(bytes);
}

TEST(a_rank_cancels_both_directions_of_its_endpoint_to_itself)
{
    struct end end = {0};
    vb_group *group;
    void *bytes = allocate(MIB);
    make_rendezvous();
    OK(vb_open(NULL, &end.ctx));
    OK(vb_group_join(end.ctx, VB_GROUP_OPTIONS(.ranks = 1), &group));
    OK(vb_group_ep(group, 0, &end.ep));
    expect_echo(end.ep, 8, 1);
    OK(vb_recv(end.ep, bytes, MIB, NULL, ASYNC));
    OK(vb_cancel(end.ep, NULL));
    AWAIT_STATUS(&end, VB_EV_DONE, VB_ECANCELED);
    OK(vb_ep_pause(end.ep, 1));
    OK(vb_send(end.ep, bytes, MIB, ASYNC));
    OK(vb_cancel(end.ep, NULL));
    AWAIT_STATUS(&end, VB_EV_DONE, VB_ECANCELED);
    expect_echo(end.ep, 8, 2);
    OK(vb_close(end.ctx));
    free(bytes);
}

TEST(a_multicast_receive_is_cancelled)
{
    struct end end = {0};
    char byte;
    OK(vb_open(NULL, &end.ctx));
    OK(vb_multicast_join(end.ctx, "239.1.2.3", NULL, &end.ep));
    OK(vb_recv(end.ep, &byte, 1, NULL, ASYNC));
    OK(vb_cancel(end.ep, NULL));
    AWAIT_STATUS(&end, VB_EV_DONE, VB_ECANCELED);
    OK(vb_close(end.ctx));
}

TEST(an_async_connect_is_cancelled_apart_from_what_waits_for_it)
{
    struct pair pair;
    pair_listen(&pair, (struct pair_options){.listen = VB_EP_OPTIONS(.flags = VB_ASK)});
    OK(vb_connect(pair.client.ctx, pair.target, VB_EP_OPTIONS(.flags = VB_ASYNC, .user = users),
                  &pair.client.ep));
    OK(vb_send(pair.client.ep, "x", 1, ASYNC));
    OK(vb_cancel(pair.client.ep, NULL));
    expect_done(&pair.client, NULL, VB_ECANCELED);
    OK(vb_cancel(pair.client.ep, users));
    AWAIT_STATUS(&pair.client, VB_EV_CONNECTED, VB_ECANCELED);
    CHECK_CONTAINS(vb_ep_error(pair.client.ep), "was cancelled");
    OK(vb_ep_close(pair.client.ep, NULL));
    pair_close(&pair);
}

ROLE(server_that_receives_late)
{
    struct end end = serve(NULL);
    peer_barrier(parent);
    peer_barrier(parent);
    recv_tagged(end.ep, 10, 4);
    OK(vb_close(end.ctx));
}

TEST(a_recall_outlasts_the_failure_of_a_cards_port)
{
    void *bytes = allocate(MIB);
    struct peer *peer = peer_start(server_that_receives_late);
    struct end end = dial(peer, NULL);
    peer_barrier(peer);
    const vb_rail *rail = info_of(end.ep)->rails;
    OK(vb_send(end.ep, bytes, MIB, ASYNC));
    fault("port-down %s:%u", rail->device, rail->port);
    OK(vb_cancel(end.ep, NULL));
    OK(vb_poll(end.ctx, NULL, 0, 0));
    fault("clear");
    AWAIT_STATUS(&end, VB_EV_DONE, VB_ECANCELED);
    send_tagged(end.ep, 10, 4);
    peer_barrier(peer);
    OK(vb_close(end.ctx));
    peer_join(peer);
    free(bytes);
}
