/* One receiver and many senders. Over RDMA these run on hosts.yaml, within its memlock limits. */
#include "support/support.h"

enum {
    SENDERS = 31,
    BATCH = 32
};

static size_t messages_per_sender(void)
{
    return scaled(0, 1500, 15000);
}

static size_t len_of(uint64_t number)
{
    return number % 100 == 99 ? LARGE_BYTES : number % 10 == 9 ? 20000 : number * 37 % 3000;
}

static uint64_t tag_of(uint64_t sender, uint64_t number)
{
    return sender << 32 | number;
}

ROLE(fast_sender)
{
    struct end end;
    uint64_t port = peer_recv(parent), index = peer_recv(parent);
    OK(vb_open(NULL, &end.ctx));
    OK(vb_connect(end.ctx, target_of(own_host(), port),
                  VB_EP_OPTIONS(.data = &index, .data_len = sizeof index), &end.ep));
    for (uint64_t number = 0; number < messages_per_sender(); number++)
        send_tagged(end.ep, len_of(number), tag_of(index, number));
    OK(vb_close(end.ctx));
}

struct sender {
    uint64_t index, next;
};

static void accept_sender(const vb_event *request, struct sender senders[SENDERS])
{
    uint64_t index;
    vb_ep *ep;
    memcpy(&index, request->data, sizeof index);
    CHECK(index < SENDERS);
    senders[index].index = index;
    OK(vb_accept(request->listener, VB_OP(.value = request->value, .user = &senders[index]), &ep));
}

/* Returns whether that sender is done. */
static bool handle_sender_event(const vb_event *event, void *large)
{
    struct sender *sender = event->ep_user;
    if (event->kind == VB_EV_ENDED) {
        CHECK_EQ(event->status, VB_ECLOSED);
        CHECK_EQ(sender->next, messages_per_sender());
        OK(vb_ep_close(event->ep, NULL));
        return true;
    }
    if (event->kind == VB_EV_LARGE)
        OK(vb_recv(event->ep, large, event->len, NULL, NULL));
    CHECK_EQ(event->len, len_of(sender->next));
    verify(event->data ? event->data : large, event->len, tag_of(sender->index, sender->next++));
    return false;
}

TEST(a_slow_receiver_holds_31_senders_back_with_bounded_memory)
{
    struct end end;
    struct sender senders[SENDERS] = {0};
    struct peer *peers[SENDERS];
    void *large = allocate(LARGE_BYTES);
    setenv("VERBENA_TIMEOUT_MS", "60000", 1);
    OK(vb_open(VB_OPTIONS(.intake_bytes = 4 * MIB), &end.ctx));
    OK(vb_listen(end.ctx, ":0", NULL, &end.listener));
    for (int i = 0; i < SENDERS; i++) {
        peers[i] = peer_start(fast_sender);
        peer_send(peers[i], vb_listener_port(end.listener));
        peer_send(peers[i], i);
    }
    /* They send 165 MB or more. Each may have half a MiB unread, besides the intake budget. */
    int64_t most = heap_bytes() + (int64_t)(4 + SENDERS * 3 / 4) * MIB;
    for (unsigned done = 0, count = 1; done < SENDERS; count++) {
        vb_event event;
        CHECK_EQ(vb_poll(end.ctx, &event, 1, VB_FOREVER), 1);
        if (event.kind == VB_EV_REQUEST)
            accept_sender(&event, senders);
        else
            done += handle_sender_event(&event, large);
        if (count % 200 == 0) {
            sleep_ms(2);
            CHECK_RANGE(heap_bytes(), 0, most);
        }
    }
    for (int i = 0; i < SENDERS; i++)
        peer_join(peers[i]);
    OK(vb_close(end.ctx));
    free(large);
}

enum {
    CLIENTS_PER_PROCESS = 150,
    PAUSED_EVERY = 10,
    FLOOD_BYTES = 5000,
    FLOOD_COUNT = 150, /* more than a client takes unread */
    KEEP_EVERY = 7,
    KEPT_MAX = 1500,
    ROUNDS = 3,
};

/* Connects as many clients as the test asks for, and returns that number. */
static int connect_clients(vb_ctx *ctx, vb_ep *eps[CLIENTS_PER_PROCESS])
{
    const char *target = target_of(getenv("TEST_SERVER"), peer_recv(parent));
    int count = (int)peer_recv(parent);
    for (int i = 0; i < count; i++)
        OK(vb_connect(ctx, target, NULL, &eps[i]));
    return count;
}

/* An empty message asks for a flood. Some clients ask, and never read again. */
ROLE(clients_of_which_some_never_read)
{
    vb_ctx *ctx;
    vb_ep *eps[CLIENTS_PER_PROCESS];
    allow_seconds(240);
    OK(vb_open(NULL, &ctx));
    int count = connect_clients(ctx, eps);
    for (int i = 0; i < count; i += PAUSED_EVERY) {
        OK(vb_ep_pause(eps[i], 1));
        send_tagged(eps[i], 0, 0);
    }
    peer_barrier(parent);
    for (int round = 0; round < ROUNDS; round++) {
        size_t len = round * 3000 + 300;
        for (int i = 0; i < count; i++)
            if (i % PAUSED_EVERY)
                send_tagged(eps[i], len, i);
        for (int i = 0; i < count; i++)
            if (i % PAUSED_EVERY)
                recv_tagged(eps[i], len, i);
    }
    peer_barrier(parent);
}

/* These ask for floods, and then their process makes no call at all. */
ROLE(clients_that_fall_asleep)
{
    vb_ctx *ctx;
    vb_ep *eps[CLIENTS_PER_PROCESS];
    allow_seconds(240);
    OK(vb_open(NULL, &ctx));
    int count = connect_clients(ctx, eps);
    for (int i = 0; i < count; i++)
        send_tagged(eps[i], 0, 0);
    peer_barrier(parent);
    peer_barrier(parent);
}

struct server {
    vb_ctx *ctx;
    size_t accepted, echoed, kept;
};

static void serve_event(struct server *server, const vb_event *event)
{
    static const char flood[FLOOD_BYTES];
    const vb_op *quiet = VB_OP(.flags = VB_ASYNC | VB_QUIET);
    vb_ep *ep;
    if (event->kind == VB_EV_REQUEST) {
        OK(vb_accept(event->listener, VB_OP(.value = event->value), &ep));
        server->accepted++;
        return;
    }
    if (event->kind != VB_EV_MESSAGE)
        FAIL("event %u: %s", event->kind, event->status ? vb_ep_error(event->ep) : "unexpected");
    for (int i = 0; i < FLOOD_COUNT && !event->len; i++)
        OK(vb_send(event->ep, flood, sizeof flood, quiet));
    if (event->len)
        OK(vb_send(event->ep, event->data, event->len, quiet));
    if (event->len && ++server->echoed % KEEP_EVERY == 0 && server->kept++ < KEPT_MAX)
        OK(vb_keep(server->ctx, event->data));
}

static void serve_until_peer_reports(struct server *server, struct peer *peer)
{
    while (!peer_has_sent(peer)) {
        vb_event events[BATCH];
        int count = OK(vb_poll(server->ctx, events, BATCH, 5));
        for (int i = 0; i < count; i++)
            serve_event(server, &events[i]);
    }
    peer_recv(peer);
}

ROLE(server_of_a_crowd)
{
    struct server server = {0};
    struct peer *peers[34];
    vb_listener *listener;
    size_t count = peer_recv(parent), each = peer_recv(parent);
    CHECK(count <= COUNT(peers) && each <= CLIENTS_PER_PROCESS);
    allow_seconds(240);
    setenv("TEST_SERVER", own_host(), 1);
    OK(vb_open(NULL, &server.ctx));
    OK(vb_listen(server.ctx, ":0", NULL, &listener));
    for (size_t i = 0; i < count; i++) {
        peers[i] =
            peer_start_on("roomy", i ? clients_of_which_some_never_read : clients_that_fall_asleep);
        peer_send(peers[i], vb_listener_port(listener));
        peer_send(peers[i], each);
        serve_until_peer_reports(&server, peers[i]);
    }
    for (size_t i = 0; i < count; i++)
        peer_send(peers[i], 0);
    for (size_t i = 0; i < count; i++)
        serve_until_peer_reports(&server, peers[i]);
    CHECK_EQ(server.accepted, count * each);
    CHECK_EQ(server.echoed, (count - 1) * ROUNDS * (each - each / PAUSED_EVERY));
    for (size_t i = 0; i < count; i++)
        peer_kill(peers[i]);
    CHECK(vb_close(server.ctx) < 0); /* The floods were never delivered. */
}

static void expect_crowd_served(const char *host, unsigned processes, unsigned clients_in_each)
{
    struct peer *server = peer_start_on(host, server_of_a_crowd);
    peer_send(server, processes);
    peer_send(server, clients_in_each);
    allow_seconds(240);
    peer_join(server);
}

/*
 * A card that pins its queues takes about three pages for each client. They must fit beside bounce
 * pools that late acknowledgements have made grow.
 */
TEST(hundreds_are_served_though_some_never_read_and_the_server_keeps_buffers)
{
    expect_crowd_served("usual", 2, 120);
}

TEST(thousands_are_served_where_the_card_does_not_pin_its_queues)
{
    expect_crowd_served("hub", scaled(0, 3, 34), CLIENTS_PER_PROCESS);
}

enum {
    SLEEPERS = 1000,
    SLEEPER_FLOOD_COUNT = 70 /* more than a send queue holds */
};

ROLE(thousand_clients_that_make_no_call)
{
    vb_ctx *ctx;
    vb_ep *ep;
    allow_seconds(240);
    OK(vb_open(NULL, &ctx));
    const char *target = target_of(getenv("TEST_SERVER"), peer_recv(parent));
    for (int i = 0; i < SLEEPERS; i++)
        OK(vb_connect(ctx, target, NULL, &ep));
    peer_recv(parent);
}

ROLE(responsive_server)
{
    allow_seconds(240);
    struct end end = serve(NULL);
    FAILS(echo(end.ep), VB_ECLOSED);
    OK(vb_close(end.ctx));
}

ROLE(flooder_of_sleepers)
{
    static const char large[LARGE_BYTES];
    vb_listener *listener;
    vb_ep *eps[SLEEPERS];
    allow_seconds(240);
    setenv("TEST_SERVER", own_host(), 1);
    struct peer *healthy = peer_start_on("roomy", responsive_server);
    struct peer *sleepers = peer_start_on("roomy", thousand_clients_that_make_no_call);
    struct end end = dial(healthy, NULL);
    OK(vb_listen(end.ctx, ":0", NULL, &listener));
    peer_send(sleepers, vb_listener_port(listener));
    for (int i = 0; i < SLEEPERS; i++)
        OK(vb_accept(listener, NULL, &eps[i]));
    for (int i = 0; i < SLEEPERS * SLEEPER_FLOOD_COUNT; i++)
        OK(vb_send(eps[i / SLEEPER_FLOOD_COUNT], "x", 1, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    /* With no card so few messages all arrive, but a large one waits for its receive. */
    for (int i = 0; i < SLEEPERS && !is_over_rdma(); i++)
        OK(vb_send(eps[i], large, sizeof large, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    allow_seconds(60);
    for (size_t len = 1; len <= LARGE_BYTES; len *= 20)
        expect_echo(end.ep, len, len);
    OK(vb_ep_close(end.ep, NULL));
    peer_join(healthy);
    peer_kill(sleepers);
    CHECK(vb_close(end.ctx) < 0);
}

TEST(a_thousand_peers_that_leave_sends_unfinished_do_not_starve_another)
{
    allow_seconds(240);
    setenv("VERBENA_TIMEOUT_MS", "60000", 1);
    peer_join(peer_start_on("hub", flooder_of_sleepers));
}

enum {
    ABORTED = 190,
    PUTS_OF_EACH = 28
};

ROLE(target_of_aborted_puts)
{
    struct end end = serve(NULL);
    vb_ep *other;
    send_key(end.ep, region_alloc(end.ctx, KIB, VB_MEM_PUT).mem);
    int port = vb_listener_port(end.listener);
    OK(vb_send(end.ep, &port, sizeof port, NULL));
    for (size_t i = 0; i < ABORTED; i++)
        OK(vb_accept(end.listener, NULL, &other));
    FAILS(vb_recv(end.ep, NULL, 0, NULL, NULL), VB_ECLOSED);
    OK(vb_close(end.ctx));
}

/* No endpoint has enough puts to make the library poll, but together they would fill its CQ. */
TEST(aborts_with_many_puts_in_flight_leave_another_endpoint_working)
{
    uint8_t key[VB_KEY_MAX];
    int port;
    vb_ep *eps[ABORTED];
    struct peer *target = peer_start(target_of_aborted_puts);
    struct end end = dial(target, NULL);
    recv_key(end.ep, key);
    OK(vb_recv(end.ep, &port, sizeof port, NULL, NULL));
    for (size_t i = 0; i < ABORTED; i++)
        OK(vb_connect(end.ctx, target_of(own_host(), port), NULL, &eps[i]));
    OK(vb_flush(end.ep, NULL));
    for (size_t i = 0; i < ABORTED; i++) {
        for (size_t put = 0; put < PUTS_OF_EACH; put++)
            OK(vb_put(eps[i], "12345678", 8, key, 0, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
        OK(vb_ep_close(eps[i], VB_OP(.flags = VB_ABORT)));
    }
    OK(vb_put(end.ep, "12345678", 8, key, 0, NULL));
    OK(vb_flush(end.ep, VB_OP(.timeout_ms = 10000)));
    CHECK_EQ(info_of(end.ep)->recoveries, 0);
    OK(vb_close(end.ctx));
    peer_join(target);
}
