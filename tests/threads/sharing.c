/* Threads that use one context at once. */
#include "blocked.h"

#include <poll.h>
#include <stdatomic.h>

enum {
    THREADS = 4
};

static struct pair pair;
static vb_ep *clients[THREADS], *servers[THREADS];

static void run_threads(void *(*run)(void *))
{
    static int numbers[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        numbers[i] = i;
        threads[i] = thread_start(run, &numbers[i]);
    }
    for (int i = 0; i < THREADS; i++)
        thread_join(threads[i]);
}

static void *echo_until_closed(void *ep)
{
    CHECK_EQ(echo(ep), VB_ECLOSED);
    OK(vb_ep_close(ep, NULL));
    return NULL;
}

static void *connect_and_exchange(void *argument)
{
    int number = *(int *)argument;
    uint64_t seed = test_seed() + number;
    OK(vb_connect(pair.client.ctx, pair.target, NULL, &clients[number]));
    OK(vb_accept(pair.server.listener, NULL, &servers[number]));
    pthread_t server = thread_start(echo_until_closed, servers[number]);
    for (size_t round = 0; round < scaled(20, 150, 5000); round++) {
        expect_echo(clients[number], draw(&seed) % (round % 16 ? 200 : LARGE_BYTES), round);
        if (draw(&seed) % 64 == 0)
            sleep_ms(1); /* so that waits end in each of their ways */
    }
    OK(vb_ep_close(clients[number], NULL));
    thread_join(server);
    return NULL;
}

TEST(threads_connect_accept_exchange_and_close_side_by_side)
{
    pair_listen(&pair, (struct pair_options){0});
    run_threads(connect_and_exchange);
    pair_close(&pair);
}

static void *receive_one(void *ep)
{
    recv_tagged(ep, 8, 1);
    return NULL;
}

static void *send_large(void *ep)
{
    send_tagged(ep, 2 * MIB, 2);
    return NULL;
}

static void *accept_one(void *ep)
{
    OK(vb_accept(pair.server.listener, NULL, ep));
    return NULL;
}

TEST(blocked_threads_hold_up_no_other)
{
    pair_connect(&pair);
    for (int i = 0; i < 2; i++) {
        OK(vb_connect(pair.client.ctx, pair.target, NULL, &clients[i]));
        OK(vb_accept(pair.server.listener, NULL, &servers[i]));
    }
    pthread_t blocked[] = {thread_start(receive_one, servers[0]),
                           thread_start(send_large, servers[1]),
                           thread_start(accept_one, &servers[2])};
    await_blocked(pair.server.ctx, COUNT(blocked));
    for (int i = 0; i < 50; i++)
        expect_working(&pair);

    send_tagged(clients[0], 8, 1);
    thread_join(blocked[0]);
    OK(vb_connect(pair.client.ctx, pair.target, NULL, &clients[2]));
    thread_join(blocked[2]);
    recv_tagged(clients[1], 2 * MIB, 2);
    thread_join(blocked[1]);
    pair_close(&pair);
}

static void *receive_until_closed(void *ep)
{
    FAILS(vb_recv(ep, NULL, 0, NULL, NULL), VB_ECANCELED);
    return NULL;
}

/* On one core, the blocked threads get no turn during a run of calls, so that is favoured. */
TEST(blocked_threads_are_served_after_another_has_made_a_run_of_calls_and_stopped)
{
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    CHECK_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    pair_connect(&pair);
    for (size_t round = 0; round < scaled(2, 4, 100); round++) {
        for (int i = 0; i < 3; i++) {
            OK(vb_connect(pair.client.ctx, pair.target, NULL, &clients[i]));
            OK(vb_accept(pair.server.listener, NULL, &servers[i]));
        }
        pthread_t blocked[] = {thread_start(receive_one, servers[0]),
                               thread_start(receive_one, servers[1]),
                               thread_start(receive_until_closed, servers[2])};
        await_blocked(pair.server.ctx, COUNT(blocked));
        for (int i = 0; i < 2; i++) {
            send_tagged(pair.client.ep, 8, 0);
            recv_tagged(pair.server.ep, 8, 0);
            for (int calls = 0; calls < 600; calls++)
                OK(vb_poll(pair.server.ctx, NULL, 0, 0));
            send_tagged(clients[i], 8, 1);
            if (round % 2) /* So it is this thread that completes the receive. */
                OK(vb_poll(pair.server.ctx, NULL, 0, 0));
            thread_join(blocked[i]);
        }
        for (int i = 0; i < 3; i++) {
            OK(vb_ep_close(servers[i], NULL));
            OK(vb_ep_close(clients[i], NULL));
        }
        thread_join(blocked[2]);
    }
    pair_close(&pair);
}

static void *poll_for_done(void *unused)
{
    vb_event event;
    CHECK_EQ(vb_poll(pair.server.ctx, &event, 1, VB_FOREVER), 1);
    CHECK_EQ(event.kind, VB_EV_DONE);
    return unused;
}

/* The send finishes as it is posted, so nothing but its own call can wake the poll. */
TEST(a_sleeping_poll_gets_the_event_of_a_send_that_ends_another_threads_run_of_calls)
{
    uint8_t message[8];
    fill(message, sizeof message, 1);
    pair_connect(&pair);
    pthread_t poller = thread_start(poll_for_done, NULL);
    await_blocked(pair.server.ctx, 1);
    sleep_ms(5);
    for (int calls = 0; calls < 2000; calls++)
        OK(vb_poll(pair.server.ctx, NULL, 0, 0));
    OK(vb_send(pair.server.ep, message, sizeof message, ASYNC));
    thread_join(poller);
    /* A finished send may still be on its way, and a close would then leave it undelivered. */
    recv_tagged(pair.client.ep, sizeof message, 1);
    pair_close(&pair);
}

static size_t message_count(void)
{
    return scaled(100, 1000, 50000);
}

static void *send_numbered(void *argument)
{
    uint64_t number = *(int *)argument, message[64];
    for (uint64_t i = 0; i < message_count(); i++) {
        fill(message, sizeof message, i);
        message[0] = number;
        message[1] = i;
        OK(vb_send(pair.client.ep, message, 16 + i % 63 * 8, NULL));
    }
    return NULL;
}

static void *receive_numbered(void *unused)
{
    uint64_t next[THREADS] = {0}, message[64], expected[64];
    for (size_t left = THREADS * message_count(), len; left; left--) {
        OK(vb_recv(pair.server.ep, message, sizeof message, &len, NULL));
        CHECK_RANGE(message[0], 0, THREADS - 1);
        CHECK_EQ(message[1], next[message[0]]++);
        CHECK_EQ(len, 16 + message[1] % 63 * 8);
        fill(expected, sizeof expected, message[1]);
        CHECK_MEM(message + 2, expected + 2, len - 16);
    }
    return unused;
}

TEST(messages_of_several_senders_on_one_endpoint_are_whole_and_in_each_ones_order)
{
    pair_connect(&pair);
    pthread_t receiver = thread_start(receive_numbered, NULL);
    run_threads(send_numbered);
    thread_join(receiver);
    pair_close(&pair);
}

static atomic_uint_fast64_t polled, sum;

static void *poll_until_interrupted(void *unused)
{
    vb_event events[3];
    for (int count; (count = vb_poll(pair.server.ctx, events, 3, VB_FOREVER)) != VB_EINTR;) {
        OK(count);
        sched_yield(); /* The others poll meanwhile. */
        for (int i = 0; i < count; i++) {
            uint64_t head[2];
            CHECK_EQ(events[i].kind, VB_EV_MESSAGE);
            memcpy(head, events[i].data, sizeof head);
            CHECK_EQ(events[i].len, 16 + head[1] % 63 * 8);
            sum += head[1];
            if (++polled == THREADS * message_count())
                OK(vb_interrupt(pair.server.ctx));
        }
    }
    return unused;
}

static void *run_pool(void *unused)
{
    pthread_t pool[THREADS];
    for (int i = 0; i < THREADS; i++)
        pool[i] = thread_start(poll_until_interrupted, NULL);
    for (int i = 0; i < THREADS; i++)
        thread_join(pool[i]);
    return unused;
}

TEST(a_pool_of_polling_threads_gets_each_message_once)
{
    pair_connect(&pair);
    pthread_t pool = thread_start(run_pool, NULL);
    run_threads(send_numbered);
    thread_join(pool);
    CHECK_EQ(sum, THREADS * message_count() * (message_count() - 1) / 2);
    pair_close(&pair);
}

static void *poll_many_messages(void *unused)
{
    for (uint64_t i = 0; i < 300; i++) {
        send_tagged(pair.client.ep, 100, i);
        verify(AWAIT(&pair.server, VB_EV_MESSAGE).data, 100, i);
    }
    return unused;
}

TEST(a_message_is_lent_until_its_own_thread_polls_again)
{
    pair_connect(&pair);
    send_tagged(pair.client.ep, 100, 1000);
    vb_event event = AWAIT(&pair.server, VB_EV_MESSAGE);
    thread_join(thread_start(poll_many_messages, NULL));
    verify(event.data, 100, 1000);
    OK(vb_keep(pair.server.ctx, event.data));
    OK(vb_release(pair.server.ctx, event.data));
    pair_close(&pair);
}

/* Poll until a whole window is lent, as far as the sender has one. */
static void *borrow_much_and_exit(void *count)
{
    vb_event events[256];
    *(int *)count = OK(vb_poll(pair.server.ctx, events, COUNT(events), VB_FOREVER));
    return NULL;
}

TEST(what_a_thread_has_borrowed_returns_when_it_exits)
{
    enum {
        MESSAGES = 1000,
        BYTES = 4000
    };
    static uint8_t bytes[BYTES];
    pair_connect(&pair);
    for (int i = 0; i < MESSAGES; i++)
        OK(vb_send(pair.client.ep, bytes, BYTES, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    for (int left = MESSAGES, count; left; left -= count)
        thread_join(thread_start(borrow_much_and_exit, &count));
    OK(vb_flush(pair.client.ep, NULL));
    pair_close(&pair);
}

static void *poll_the_rest(void *left)
{
    vb_event events[16];
    while (*(int *)left)
        *(int *)left -= OK(vb_poll(pair.server.ctx, events, COUNT(events), VB_FOREVER));
    return NULL;
}

TEST(a_thread_that_stops_polling_with_a_whole_window_holds_up_no_other)
{
    enum {
        MESSAGES = 1000,
        BYTES = 4000
    };
    static uint8_t bytes[BYTES];
    static vb_event events[MESSAGES];
    pair_connect(&pair);
    for (int i = 0; i < MESSAGES; i++)
        OK(vb_send(pair.client.ep, bytes, BYTES, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    while (info_of(pair.server.ep)->waiting_messages < 120)
        OK(vb_poll(pair.server.ctx, NULL, 0, 0));
    int left = MESSAGES - OK(vb_poll(pair.server.ctx, events, MESSAGES, 0));
    thread_join(thread_start(poll_the_rest, &left));
    pair_close(&pair);
}

TEST(a_blocked_receive_is_not_held_up_by_what_an_exited_thread_had_borrowed)
{
    enum {
        MESSAGES = 300,
        BYTES = 4000
    };
    static uint8_t bytes[BYTES];
    int count;
    pair_connect(&pair);
    for (int i = 0; i < MESSAGES; i++)
        OK(vb_send(pair.client.ep, bytes, BYTES, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    while (info_of(pair.server.ep)->waiting_messages < 120)
        OK(vb_poll(pair.server.ctx, NULL, 0, 0));
    thread_join(thread_start(borrow_much_and_exit, &count));
    for (uint8_t message[BYTES]; count < MESSAGES; count++)
        OK(vb_recv(pair.server.ep, message, BYTES, NULL, NULL));
    pair_close(&pair);
}

static void *poll_until_woken(void *unused)
{
    CHECK_EQ(vb_poll(pair.server.ctx, &(vb_event){0}, 1, VB_FOREVER), 0);
    return unused;
}

TEST(a_blocked_receive_gets_its_message_though_another_thread_polls)
{
    pair_connect(&pair);
    pthread_t poller = thread_start(poll_until_woken, NULL);
    for (int i = 0; i < 20; i++) {
        pthread_t receiver = thread_start(receive_one, pair.server.ep);
        await_blocked(pair.server.ctx, 2);
        send_tagged(pair.client.ep, 8, 1);
        thread_join(receiver);
    }
    OK(vb_wake(pair.server.ctx));
    thread_join(poller);
    pair_close(&pair);
}

TEST(the_descriptor_signals_an_event_that_another_thread_took_from_the_card)
{
    vb_event event;
    pair_connect(&pair);
    OK(vb_connect(pair.client.ctx, pair.target, NULL, &clients[0]));
    OK(vb_accept(pair.server.listener, NULL, &servers[0]));
    pthread_t receiver = thread_start(receive_one, servers[0]);
    await_blocked(pair.server.ctx, 1);
    struct pollfd watch = {.fd = OK(vb_fd(pair.server.ctx)), .events = POLLIN};
    for (uint64_t i = 0; i < 20; i++) {
        CHECK_EQ(vb_poll(pair.server.ctx, &event, 1, VB_ARM), 0);
        send_tagged(pair.client.ep, 8, i);
        sleep_ms(i % 2);
        do
            CHECK_EQ(poll(&watch, 1, -1), 1);
        while (!OK(vb_poll(pair.server.ctx, &event, 1, VB_ARM)));
        verify(event.data, 8, i);
    }
    send_tagged(clients[0], 8, 1);
    thread_join(receiver);
    pair_close(&pair);
}

static void *refuse_and_query(void *argument)
{
    size_t len;
    for (int i = 0; i < 200; i++) {
        FAILS(vb_recv(pair.server.ep, &len, *(int *)argument, &len, NULL), VB_ERANGE);
        CHECK_EQ(*(strstr(vb_error(), "holds ") + strlen("holds ")), '0' + *(int *)argument);
        const char *text = vb_ep_error(pair.server.ep);
        const vb_ep_info *info = info_of(pair.server.ep);
        sched_yield();
        CHECK_CONTAINS(text, "is 100 bytes");
        CHECK_STR(info->transport, test_transport());
    }
    return NULL;
}

static void *send_once_all_wait(void *unused)
{
    await_blocked(pair.server.ctx, THREADS);
    send_tagged(pair.client.ep, 100, 1);
    return unused;
}

TEST(an_endpoints_error_and_description_outlast_other_threads_calls)
{
    pair_connect(&pair);
    pthread_t sender = thread_start(send_once_all_wait, NULL);
    run_threads(refuse_and_query);
    thread_join(sender);
    pair_close(&pair);
}

/* Both ends of each connection wait in a receive, while a thread that has made no call sleeps. */
TEST(a_cycle_of_receives_is_no_deadlock_while_another_thread_may_send)
{
    pair_connect_with(&pair, (struct pair_options){.context = VB_OPTIONS(.timeout_ms = 1000)});
    pthread_t receivers[] = {thread_start(receive_one, pair.client.ep),
                             thread_start(receive_one, pair.server.ep)};
    sleep_ms(1500);
    send_tagged(pair.client.ep, 8, 1);
    send_tagged(pair.server.ep, 8, 1);
    thread_join(receivers[0]);
    thread_join(receivers[1]);
    pair_close(&pair);
}
