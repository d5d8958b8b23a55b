/* A context, its event queue and its descriptor; and the library's effect on its process. */
#include "support/support.h"

#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>
#include <verbena_verbs.h>

TEST(closing_or_freeing_null_does_nothing)
{
    OK(vb_close(NULL));
    OK(vb_ep_close(NULL, NULL));
    OK(vb_mem_free(NULL));
}

/* Leaves something of every kind for vb_close() to free. */
static void use_and_close(void)
{
    struct pair pair;
    char unmatched;
    pair_connect(&pair);
    region_alloc(pair.server.ctx, 4096, MEM_ALL);
    for (int tag = 0; tag < 3; tag++)
        send_tagged(pair.client.ep, 100, tag);
    OK(vb_keep(pair.server.ctx, AWAIT(&pair.server, VB_EV_MESSAGE).data));
    AWAIT(&pair.server, VB_EV_MESSAGE);
    OK(vb_recv(pair.client.ep, &unmatched, 1, NULL, ASYNC));
    pair_close(&pair);
}

TEST(closing_a_context_frees_all_that_belongs_to_it)
{
    use_and_close(); /* The verbs libraries keep some descriptors open for good. */
    int descriptors = descriptor_count(), threads = thread_count();
    for (int round = 0; round < 3; round++)
        use_and_close();
    CHECK_EQ(descriptor_count(), descriptors);
    while (thread_count() > threads) /* A thread that was joined lingers for an instant. */
        sleep_ms(1);
}

TEST(a_poll_waits_for_its_timeout_and_gives_0)
{
    vb_ctx *ctx;
    vb_event event;
    OK(vb_open(NULL, &ctx));
    CHECK_EQ(vb_poll(ctx, &event, 1, 0), 0);
    int64_t start = now_ms();
    CHECK_EQ(vb_poll(ctx, &event, 1, 40), 0);
    CHECK_RANGE(now_ms() - start, 40, 40 + LATENESS_MS);
    OK(vb_close(ctx));
}

TEST(a_poll_gives_at_most_max_events_and_keeps_the_rest)
{
    struct pair pair;
    vb_event events[4] = {[3].kind = 99};
    pair_connect(&pair);
    for (int tag = 0; tag < 4; tag++)
        send_tagged(pair.client.ep, 10, tag);
    OK(vb_flush(pair.client.ep, NULL));
    for (int tag = 0; tag < 4;) {
        int count = OK(vb_poll(pair.server.ctx, events, 3, VB_FOREVER));
        CHECK_RANGE(count, 1, 3);
        for (int i = 0; i < count; i++)
            verify(events[i].data, 10, tag++);
    }
    CHECK_EQ(events[3].kind, 99);
    pair_close(&pair);
}

static void *wake_soon(void *ctx)
{
    sleep_ms(20);
    OK(vb_wake(ctx));
    return NULL;
}

TEST(a_wake_ends_the_poll_that_waits_or_else_the_next_one)
{
    vb_ctx *ctx;
    vb_event event;
    OK(vb_open(NULL, &ctx));
    OK(vb_wake(ctx));
    CHECK_EQ(vb_poll(ctx, &event, 1, VB_FOREVER), 0);
    int64_t start = now_ms();
    pthread_t waker = thread_start(wake_soon, ctx);
    CHECK_EQ(vb_poll(ctx, &event, 1, VB_FOREVER), 0);
    CHECK(now_ms() - start >= 20);
    thread_join(waker);
    OK(vb_close(ctx));
}

static vb_ctx *signalled_ctx;

static void wake_on_signal(int signal)
{
    (void)signal;
    vb_wake(signalled_ctx);
}

TEST(a_signal_handler_may_wake_a_poll)
{
    vb_event event;
    OK(vb_open(NULL, &signalled_ctx));
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = wake_on_signal}, NULL);
    timer_t timer;
    CHECK(!timer_create(CLOCK_MONOTONIC,
                        &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1},
                        &timer));
    CHECK(!timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 20000000}, NULL));
    CHECK_EQ(vb_poll(signalled_ctx, &event, 1, VB_FOREVER), 0);
    timer_delete(timer);
    OK(vb_close(signalled_ctx));
}

TEST(other_blocking_calls_carry_on_through_a_wake_and_leave_it_for_the_poll)
{
    struct pair pair;
    vb_event event;
    pair_connect(&pair);
    pthread_t waker = thread_start(wake_soon, pair.server.ctx);
    int64_t start = now_ms();
    FAILS(vb_recv(pair.server.ep, NULL, 0, NULL, VB_OP(.timeout_ms = 80)), VB_ETIMEDOUT);
    CHECK(now_ms() - start >= 80);
    thread_join(waker);
    CHECK_EQ(vb_poll(pair.server.ctx, &event, 1, VB_FOREVER), 0);
    pair_close(&pair);
}

static bool is_readable(vb_ctx *ctx, int timeout_ms)
{
    return poll(&(struct pollfd){OK(vb_fd(ctx)), POLLIN, 0}, 1, timeout_ms) == 1;
}

TEST(the_descriptor_is_quiet_while_nothing_happens)
{
    struct pair pair;
    vb_event event;
    pair_connect(&pair);
    expect_working(&pair);
    int wakes = 0;
    do {
        CHECK_EQ(vb_poll(pair.server.ctx, &event, 1, VB_ARM), 0);
        CHECK(wakes++ < 10);
    } while (is_readable(pair.server.ctx, 50));
    OK(vb_wake(pair.server.ctx));
    CHECK(is_readable(pair.server.ctx, -1));
    pair_close(&pair);
}

TEST(an_edge_triggered_loop_hears_a_message_after_both_a_send_and_a_receive)
{
    struct pair pair;
    vb_event event;
    pair_connect(&pair);
    int epoll = epoll_create1(0);
    struct epoll_event ready = {.events = EPOLLIN | EPOLLET};
    CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, OK(vb_fd(pair.server.ctx)), &ready) == 0);
    send_tagged(pair.server.ep, 8, 0);
    OK(vb_flush(pair.server.ep, NULL));
    send_tagged(pair.client.ep, 8, 1);
    recv_tagged(pair.server.ep, 8, 1);
    epoll_wait(epoll, &ready, 1, 0);
    do
        CHECK_EQ(vb_poll(pair.server.ctx, &event, 1, VB_ARM), 0);
    while (epoll_wait(epoll, &ready, 1, 50));
    send_tagged(pair.client.ep, 8, 2);
    CHECK_EQ(epoll_wait(epoll, &ready, 1, -1), 1);
    verify(AWAIT(&pair.server, VB_EV_MESSAGE).data, 8, 2);
    pair_close(&pair);
}

static void echo_event(const vb_event *event, void *large)
{
    if (event->kind == VB_EV_MESSAGE)
        OK(vb_send(event->ep, event->data, event->len, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    else if (event->kind == VB_EV_LARGE)
        OK(vb_recv(event->ep, large, LARGE_BYTES, NULL, ASYNC));
    else if (event->kind == VB_EV_DONE)
        OK(vb_send(event->ep, large, event->len, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
}

/* It sleeps only in epoll, with no timeout, so one lost wake-up stops it for good. */
ROLE(epoll_server)
{
    struct end end;
    void *large = allocate(LARGE_BYTES);
    OK(vb_open(NULL, &end.ctx));
    OK(vb_listen(end.ctx, listen_address(0), NULL, &end.listener));
    int epoll = epoll_create1(0);
    struct epoll_event ready = {.events = EPOLLIN};
    CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, OK(vb_fd(end.ctx)), &ready) == 0);
    peer_send(parent, vb_listener_port(end.listener));
    for (vb_event event = {0}; event.kind != VB_EV_ENDED;) {
        if (OK(vb_poll(end.ctx, &event, 1, VB_ARM)) == 0)
            CHECK_EQ(epoll_wait(epoll, &ready, 1, -1), 1);
        else if (event.kind == VB_EV_REQUEST)
            OK(vb_accept(end.listener, VB_OP(.flags = VB_ASYNC, .value = event.value), &end.ep));
        else if (event.kind != VB_EV_ENDED)
            OK(event.status), echo_event(&event, large);
    }
    OK(vb_ep_close(end.ep, VB_OP(.flags = VB_ABORT)));
    OK(vb_close(end.ctx));
    free(large);
}

TEST(an_epoll_loop_misses_no_request_message_or_end)
{
    struct peer *server = peer_start(epoll_server);
    struct end end = dial(server, NULL);
    for (size_t round = 0; round < scaled(60, 2000, 50000); round++)
        expect_echo(end.ep, round % 50 == 49 ? LARGE_BYTES : round % 3000, round);
    OK(vb_close(end.ctx));
    peer_join(server);
}

ROLE(client_that_waits)
{
    struct end end = {0};
    OK(vb_open(NULL, &end.ctx));
    OK(vb_connect(end.ctx, target_of(own_host(), peer_recv(parent)), NULL, &end.ep));
    expect_echo(end.ep, 8, 0);
    peer_barrier(parent);
    peer_recv(parent);
}

TEST(an_epoll_loop_hears_of_a_dead_peer)
{
    shorten_timeout();
    struct peer *server = peer_start(epoll_server), *client = peer_start(client_that_waits);
    peer_send(client, peer_recv(server));
    peer_barrier(client);
    peer_kill(client);
    peer_join(server);
}

TEST(the_library_prints_nothing_and_takes_no_signal)
{
    struct sigaction before[NSIG] = {0}, after;
    for (int i = 1; i < NSIG; i++)
        sigaction(i, NULL, &before[i]);
    int output = memfd_create("output", 0), saved[] = {dup(1), dup(2)};
    unsetenv("VERBENA_LOG");
    dup2(output, 1);
    dup2(output, 2);
    struct pair pair;
    pair_connect(&pair);
    OK(vb_ep_close(pair.client.ep, VB_OP(.flags = VB_ABORT)));
    FAILS(vb_recv(pair.server.ep, NULL, 0, NULL, NULL), VB_EPEER);
    dup2(saved[0], 1);
    dup2(saved[1], 2);
    CHECK_EQ(lseek(output, 0, SEEK_END), 0);
    for (int i = 1; i < NSIG; i++)
        CHECK(sigaction(i, NULL, &after) || after.sa_handler == before[i].sa_handler);

    /* If the private thread did not block this signal, it would kill the process. */
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR2);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    kill(getpid(), SIGUSR2);
    CHECK_EQ(sigwaitinfo(&set, NULL), SIGUSR2);
    pair_close(&pair);
}

void talk_from_cxx(const char *address, const char *host);

TEST(the_header_and_its_macros_work_from_cxx)
{
    talk_from_cxx(listen_address(0), own_host());
}
