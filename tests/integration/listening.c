/* Listening, connecting, accepting and rejecting. */
#include "support/support.h"

static int tags[3]; /* Their addresses serve as user pointers. */

static void connect_async(struct pair *pair, const vb_ep_options *options)
{
    OK(vb_connect(pair->client.ctx, pair->target,
                  options ? options : VB_EP_OPTIONS(.flags = VB_ASYNC), &pair->client.ep));
}

static void listen_asking(struct pair *pair)
{
    pair_listen(pair,
                (struct pair_options){.listen = VB_EP_OPTIONS(.flags = VB_ASK, .user = &tags[0])});
}

TEST(a_peer_connects_and_sends_before_the_server_makes_any_call)
{
    struct pair pair;
    pair_listen(&pair, (struct pair_options){0});
    CHECK_RANGE(vb_listener_port(pair.server.listener), 1, 65535);
    OK(vb_connect(pair.client.ctx, pair.target, NULL, &pair.client.ep));
    send_tagged(pair.client.ep, 50, 1);
    OK(vb_close(pair.client.ctx));
    OK(vb_accept(pair.server.listener, NULL, &pair.server.ep));
    recv_tagged(pair.server.ep, 50, 1);
    FAILS(vb_recv(pair.server.ep, NULL, 0, NULL, NULL), VB_ECLOSED);
    OK(vb_close(pair.server.ctx));
}

TEST(a_context_connects_to_itself)
{
    struct pair pair;
    pair_listen(&pair, (struct pair_options){0});
    OK(vb_connect(pair.server.ctx, pair.target, NULL, &pair.client.ep));
    OK(vb_accept(pair.server.listener, NULL, &pair.server.ep));
    expect_working(&pair);
    send_tagged(pair.client.ep, LARGE_BYTES, 3);
    recv_tagged(pair.server.ep, LARGE_BYTES, 3);
    pair_close(&pair);
}

TEST(a_port_in_use_is_refused_until_its_listener_closes)
{
    struct pair pair;
    vb_listener *second;
    pair_connect(&pair);
    unsigned port = vb_listener_port(pair.server.listener);
    FAILS(vb_listen(pair.client.ctx, listen_address(port), NULL, &second), VB_EBUSY);
    CHECK_CONTAINS(vb_error(), strrchr(pair.target, ':') + 1);
    OK(vb_listener_close(pair.server.listener));
    OK(vb_listen(pair.client.ctx, listen_address(port), NULL, &second));
    CHECK_EQ(vb_listener_port(second), port);
    pair_close(&pair);
}

TEST(a_closed_listener_turns_away_all_but_the_accepted)
{
    struct pair pair;
    vb_ep *waiting, *late;
    pair_connect(&pair);
    OK(vb_connect(pair.client.ctx, pair.target, NULL, &waiting));
    OK(vb_listener_close(pair.server.listener));
    FAILS(vb_connect(pair.client.ctx, pair.target, NULL, &late), VB_EREFUSED);
    CHECK_CONTAINS(vb_error(), pair.target);
    vb_event event;
    while (!OK(vb_poll(pair.client.ctx, &event, 1, 1)))
        OK(vb_poll(pair.server.ctx, NULL, 0, 0));
    CHECK(event.kind == VB_EV_ENDED && event.ep == waiting && event.status != VB_ECLOSED);
    expect_working(&pair);
    pair_close(&pair);
}

TEST(with_nobody_waiting_an_accept_times_out_or_says_again)
{
    struct pair pair;
    pair_listen(&pair, (struct pair_options){0});
    FAILS(vb_accept(pair.server.listener, ASYNC, &pair.server.ep), VB_EAGAIN);
    FAILS(vb_reject(pair.server.listener, "no", NULL), VB_EAGAIN);
    FAILS(vb_accept(pair.server.listener, VB_OP(.timeout_ms = 20), &pair.server.ep), VB_ETIMEDOUT);
    expect_no_event(&pair.server);
    pair_close(&pair);
}

TEST(private_data_and_user_pointers_pass_through_request_and_accept)
{
    struct pair pair;
    uint8_t asked[VB_DATA_MAX], answered[VB_DATA_MAX];
    fill(asked, sizeof asked, 1);
    fill(answered, sizeof answered, 2);
    listen_asking(&pair);
    connect_async(&pair, VB_EP_OPTIONS(.flags = VB_ASYNC, .user = &tags[1], .data = asked,
                                       .data_len = sizeof asked));
    memset(asked, 0, sizeof asked);

    vb_event event = AWAIT(&pair.server, VB_EV_REQUEST);
    CHECK(!event.ep && event.listener == pair.server.listener && event.ep_user == &tags[0]);
    CHECK_EQ(event.len, VB_DATA_MAX);
    verify(event.data, VB_DATA_MAX, 1);
    expect_no_event(&pair.client);

    OK(vb_accept(pair.server.listener,
                 VB_OP(.flags = VB_ASYNC, .value = event.value, .user = &tags[2], .data = answered,
                       .data_len = sizeof answered),
                 &pair.server.ep));
    event = AWAIT(&pair.server, VB_EV_CONNECTED);
    CHECK(event.ep == pair.server.ep && event.ep_user == &tags[2] && event.user == &tags[2]);
    event = AWAIT(&pair.client, VB_EV_CONNECTED);
    CHECK(event.ep == pair.client.ep && event.ep_user == &tags[1]);
    CHECK_EQ(info_of(pair.client.ep)->data_len, VB_DATA_MAX);
    verify(info_of(pair.client.ep)->data, VB_DATA_MAX, 2);
    verify(info_of(pair.server.ep)->data, VB_DATA_MAX, 1);
    pair_close(&pair);
}

TEST(too_much_private_data_is_refused)
{
    struct pair pair;
    uint8_t data[VB_DATA_MAX + 1] = {0};
    pair_listen(&pair, (struct pair_options){0});
    FAILS(vb_connect(pair.client.ctx, pair.target,
                     VB_EP_OPTIONS(.data = data, .data_len = sizeof data), &pair.client.ep),
          VB_EINVAL);
    CHECK_CONTAINS(vb_error(), "256");
    pair_close(&pair);
}

TEST(a_rejected_connect_fails_with_the_reason)
{
    struct pair pair;
    listen_asking(&pair);
    connect_async(&pair, NULL);
    OK(vb_send(pair.client.ep, "x", 1, ASYNC));
    vb_event event = AWAIT(&pair.server, VB_EV_REQUEST);
    OK(vb_reject(pair.server.listener, "closed on Sundays", VB_OP(.value = event.value)));
    unsigned kinds = 0;
    while (~kinds & (1 << VB_EV_DONE | 1 << VB_EV_CONNECTED)) {
        CHECK_EQ(vb_poll(pair.client.ctx, &event, 1, VB_FOREVER), 1);
        CHECK_EQ(event.status, VB_EREFUSED);
        kinds |= 1 << event.kind;
    }
    CHECK_CONTAINS(vb_ep_error(pair.client.ep), "closed on Sundays");
    vb_ep_close(pair.client.ep, NULL);
    pair_close(&pair);
}

TEST(rejecting_a_peer_that_is_connected_already_fails_its_endpoint)
{
    struct pair pair;
    pair_listen(&pair, (struct pair_options){0});
    OK(vb_connect(pair.client.ctx, pair.target, NULL, &pair.client.ep));
    AWAIT(&pair.server, VB_EV_REQUEST);
    OK(vb_reject(pair.server.listener, "not you", NULL));
    int rc = vb_recv(pair.client.ep, NULL, 0, NULL, NULL);
    CHECK(rc == VB_EREFUSED || rc == VB_EPEER);
    CHECK_CONTAINS(vb_ep_error(pair.client.ep), "not you");
    pair_close(&pair);
}

TEST(an_accept_takes_the_request_that_it_names_or_else_the_oldest)
{
    struct pair pair;
    uint64_t requests[3];
    pair_listen(&pair, (struct pair_options){0});
    for (size_t i = 0; i < COUNT(requests); i++) {
        OK(vb_connect(pair.client.ctx, pair.target, NULL, &pair.client.ep));
        send_tagged(pair.client.ep, 8, i);
        requests[i] = AWAIT(&pair.server, VB_EV_REQUEST).value;
    }
    OK(vb_accept(pair.server.listener, VB_OP(.value = requests[1]), &pair.server.ep));
    recv_tagged(pair.server.ep, 8, 1);
    CHECK(vb_accept(pair.server.listener, VB_OP(.value = requests[1]), &pair.server.ep) < 0);
    for (int tag = 0; tag <= 2; tag += 2) {
        OK(vb_accept(pair.server.listener, NULL, &pair.server.ep));
        verify(AWAIT(&pair.server, VB_EV_MESSAGE).data, 8, tag);
    }
    pair_close(&pair);
}

TEST(a_connect_that_nobody_answers_ends_at_its_deadline)
{
    struct pair pair;
    listen_asking(&pair);
    int64_t start = now_ms();
    FAILS(
        vb_connect(pair.client.ctx, pair.target, VB_EP_OPTIONS(.timeout_ms = 150), &pair.client.ep),
        VB_ETIMEDOUT);
    CHECK_RANGE(now_ms() - start, 150, 150 + LATENESS_MS);
    CHECK_CONTAINS(vb_error(), pair.target);
    pair_close(&pair);
}

TEST(past_the_backlog_a_connect_fails_until_there_is_room)
{
    struct pair pair;
    vb_ep *ep;
    pair_listen(&pair, (struct pair_options){.listen = VB_EP_OPTIONS(.backlog = 2)});
    OK(vb_connect(pair.client.ctx, pair.target, NULL, &ep));
    OK(vb_connect(pair.client.ctx, pair.target, NULL, &ep));
    CHECK(vb_connect(pair.client.ctx, pair.target, VB_EP_OPTIONS(.timeout_ms = 300), &ep) < 0);
    OK(vb_accept(pair.server.listener, NULL, &ep));
    OK(vb_connect(pair.client.ctx, pair.target, NULL, &ep));
    pair_close(&pair);
}

TEST(operations_posted_while_connecting_wait_in_the_endpoint)
{
    struct pair pair;
    void *sent = filled(100, 1), *received = allocate(100);
    listen_asking(&pair);
    connect_async(&pair, NULL);
    CHECK(!*info_of(pair.client.ep)->method);
    OK(vb_send(pair.client.ep, sent, 100, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    OK(vb_recv(pair.client.ep, received, 100, NULL, ASYNC));
    OK(vb_accept(pair.server.listener, NULL, &pair.server.ep));
    AWAIT(&pair.client, VB_EV_CONNECTED);
    recv_tagged(pair.server.ep, 100, 1);
    send_tagged(pair.server.ep, 100, 2);
    CHECK_EQ(AWAIT(&pair.client, VB_EV_DONE).len, 100);
    verify(received, 100, 2);
    pair_close(&pair);
    free(sent);
    free(received);
}

TEST(a_query_tells_the_peer_the_transport_and_the_method)
{
    struct pair pair;
    pair_connect(&pair);
    const vb_ep_info *client = info_of(pair.client.ep), *server = info_of(pair.server.ep);
    const char *wanted = is_over_rdma() ? getenv("VERBENA_METHODS") : test_transport();
    CHECK_STR(client->transport, test_transport());
    CHECK_STR(server->transport, test_transport());
    CHECK_CONTAINS(client->peer, pair.target);
    CHECK(*server->peer && *client->queues && client->notes);
    CHECK(*client->method && !strcmp(client->method, server->method));
    CHECK_CONTAINS(wanted ? wanted : "rdmacm,oob,xoob", client->method);
    CHECK(client->rank == -1 && !client->data_len && !client->recoveries);
    CHECK(!vb_ep_error(pair.client.ep));
    pair_close(&pair);
}

TEST(a_query_tells_the_rail_and_what_it_has_carried)
{
    struct pair pair;
    pair_connect(&pair);
    const vb_ep_info *client = info_of(pair.client.ep), *server = info_of(pair.server.ep);
    CHECK(client->rails && server->rails);
    CHECK(!memcmp(client->rails->gid, server->rails->peer_gid, 16));
    CHECK(client->rails->guid == server->rails->peer_guid);
    CHECK_EQ(client->rails->mtu, server->rails->mtu);
    uint64_t before = client->rails->bytes;
    send_tagged(pair.client.ep, 200, 1);
    /* Over shm the rail is the one that vb_connect_qp() would use, and it carries nothing. */
    uint64_t after = info_of(pair.client.ep)->rails->bytes;
    CHECK(is_over_rdma() ? after >= before + 200 : after == 0);
    pair_close(&pair);
}

TEST(a_server_outlasts_many_short_connections_with_flat_memory)
{
    struct pair pair;
    size_t rounds = scaled(10, 150, 3000);
    int64_t heap = 0;
    pair_listen(&pair, (struct pair_options){0});
    for (size_t round = 0; round < rounds; round++) {
        OK(vb_connect(pair.client.ctx, pair.target, NULL, &pair.client.ep));
        OK(vb_accept(pair.server.listener, NULL, &pair.server.ep));
        expect_working(&pair);
        OK(vb_ep_close(round % 2 ? pair.client.ep : pair.server.ep, NULL));
        OK(vb_ep_close(round % 2 ? pair.server.ep : pair.client.ep, NULL));
        if (round == rounds / 3)
            heap = heap_bytes();
    }
    while (heap_bytes() > heap + 64 * (int64_t)KIB) {
        expect_no_event(&pair.client);
        expect_no_event(&pair.server);
    }
    pair_close(&pair);
}
