/* vb_interrupt(): every blocked call returns, nothing is lost, and it stays in force. */
#include "support/support.h"

#include <arpa/inet.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

static struct pair pair;
static uint8_t large[MIB];

static void expect_interrupted(int rc)
{
    CHECK_EQ(rc, VB_EINTR);
    CHECK_STR(vb_error_id(), "interrupted");
}

static void *block_in_poll(void *unused)
{
    expect_interrupted(vb_poll(pair.server.ctx, &(vb_event){0}, 1, VB_FOREVER));
    return unused;
}

static void *block_in_accept(void *unused)
{
    expect_interrupted(vb_accept(pair.server.listener, NULL, &(vb_ep *){0}));
    return unused;
}

static void *block_in_recv(void *unused)
{
    expect_interrupted(vb_recv(pair.server.ep, &(char){0}, 1, NULL, NULL));
    return unused;
}

static void *block_in_send(void *unused)
{
    expect_interrupted(vb_send(pair.server.ep, large, sizeof large, NULL));
    return unused;
}

static void *block_in_connect(void *unused)
{
    const vb_ep_options *options = VB_EP_OPTIONS(.flags = VB_AWAIT_SERVER, .timeout_ms = 100000);
    expect_interrupted(
        vb_connect(pair.server.ctx, target_of(own_host(), 1), options, &(vb_ep *){0}));
    return unused;
}

static void on_signal(int number)
{
    (void)number;
    vb_interrupt(pair.server.ctx); // NOLINT(bugprone-signal-handler,cert-sig30-c): it is safe
}

/* Whether a thread has blocked by then or not, its result is the same. */
TEST(a_signal_handler_ends_the_blocked_calls_of_all_threads)
{
    void *(*const calls[])(void *) = {block_in_poll, block_in_poll, block_in_accept,
                                      block_in_recv, block_in_send, block_in_connect};
    pthread_t threads[COUNT(calls)];
    pair_connect(&pair);
    OK(sigaction(SIGINT, &(struct sigaction){.sa_handler = on_signal}, NULL));
    for (size_t i = 0; i < COUNT(calls); i++)
        threads[i] = thread_start(calls[i], NULL);
    sleep_ms(50);
    OK(kill(getpid(), SIGINT));
    for (size_t i = 0; i < COUNT(calls); i++)
        thread_join(threads[i]);
    OK(vb_interrupt_clear(pair.server.ctx));
    expect_working(&pair);
    pair_close(&pair);
}

TEST(it_stays_in_force_until_cleared_and_calls_that_need_not_wait_still_work)
{
    uint64_t word;
    vb_event event;
    pair_connect(&pair);
    vb_ctx *ctx = pair.server.ctx;
    vb_ep *ep = pair.server.ep;
    struct region target = region_alloc(pair.client.ctx, sizeof large, MEM_ALL);
    OK(vb_interrupt(ctx));
    for (int i = 0; i < 2; i++) {
        block_in_recv(block_in_accept(block_in_poll(block_in_send(NULL))));
        expect_interrupted(vb_get(ep, &word, 8, target.key, 0, NULL));
        expect_interrupted(vb_put(ep, large, sizeof large, target.key, 0, NULL));
        expect_interrupted(vb_fetch_add(ep, 1, NULL, target.key, 0, NULL));
        expect_interrupted(vb_connect(ctx, pair.target, NULL, &(vb_ep *){0}));
    }
    send_tagged(ep, 8, 1);
    recv_tagged(pair.client.ep, 8, 1);
    OK(vb_get(ep, &word, 8, target.key, 0, ASYNC));
    while (!OK(vb_poll(ctx, &event, 1, 0)))
        sleep_ms(1);
    CHECK(event.kind == VB_EV_DONE && event.status == 0 && word == 0);
    OK(vb_interrupt_clear(ctx));
    CHECK_EQ(vb_poll(ctx, &event, 1, 1), 0);
    expect_working(&pair);
    FAILS(vb_interrupt(NULL), VB_EINVAL);
    FAILS(vb_interrupt_clear(NULL), VB_EINVAL);
    pair_close(&pair);
}

TEST(a_program_that_sleeps_on_the_descriptor_wakes)
{
    vb_event event;
    pair_connect(&pair);
    while (OK(vb_poll(pair.server.ctx, &event, 1, VB_ARM)))
        continue;
    OK(vb_interrupt(pair.server.ctx));
    sleep_ms(150); /* The progress thread runs meanwhile, and must leave the signal alone. */
    CHECK_EQ(poll(&(struct pollfd){vb_fd(pair.server.ctx), POLLIN, 0}, 1, -1), 1);
    expect_interrupted(vb_poll(pair.server.ctx, &event, 1, VB_ARM));
    pair_close(&pair);
}

static void *receive_large(void *unused)
{
    sleep_ms(20);
    recv_tagged(pair.client.ep, sizeof large, 6);
    return unused;
}

TEST(a_flush_is_interrupted_and_closing_still_delivers)
{
    for (int closes_endpoint = 0; closes_endpoint < 2; closes_endpoint++) {
        pair_connect(&pair);
        fill(large, sizeof large, 6);
        OK(vb_send(pair.server.ep, large, sizeof large, ASYNC));
        OK(vb_interrupt(pair.server.ctx));
        expect_interrupted(vb_flush(pair.server.ep, NULL));
        pthread_t receiver = thread_start(receive_large, NULL);
        if (closes_endpoint)
            OK(vb_ep_close(pair.server.ep, NULL));
        OK(vb_close(pair.server.ctx));
        thread_join(receiver);
        OK(vb_close(pair.client.ctx));
    }
}

static _Atomic bool has_returned;

static void *keep_interrupting(void *ctx)
{
    for (; !has_returned; sleep_ms(5)) {
        OK(vb_interrupt(ctx));
        OK(vb_interrupt_clear(ctx));
    }
    return NULL;
}

/* Clearing it at once must not hide it from a call that is blocked. */
TEST(an_interrupted_close_goes_on_in_the_background)
{
    pair_connect(&pair);
    fill(large, sizeof large, 6);
    OK(vb_send(pair.server.ep, large, sizeof large, ASYNC));
    pthread_t thread = thread_start(keep_interrupting, pair.server.ctx);
    expect_interrupted(vb_ep_close(pair.server.ep, NULL));
    has_returned = true;
    thread_join(thread);
    recv_tagged(pair.client.ep, sizeof large, 6);
    FAILS(vb_recv(pair.client.ep, NULL, 0, NULL, NULL), VB_ECLOSED);
    pair_close(&pair);
}

static void *interrupt_soon(void *ctx)
{
    sleep_ms(30);
    OK(vb_interrupt(ctx));
    return NULL;
}

TEST(joining_a_job_whose_other_rank_never_comes_is_interrupted)
{
    vb_ctx *ctx;
    vb_group *group;
    OK(vb_open(NULL, &ctx));
    for (uint32_t rank = 0; rank < 2; rank++) {
        pthread_t thread = thread_start(interrupt_soon, ctx);
        expect_interrupted(vb_group_join(ctx,
                                         VB_GROUP_OPTIONS(.rendezvous = target_of(own_host(), 7555),
                                                          .key = "k", .ranks = 2, .rank = rank),
                                         &group));
        thread_join(thread);
        OK(vb_interrupt_clear(ctx));
    }
    OK(vb_close(ctx));
}

static void *close_once_it_listens(void *ctx)
{
    struct sockaddr_in address = {AF_INET, htons(7555), {inet_addr(own_host())}, {0}};
    for (int rc = -1; rc < 0; sleep_ms(1)) {
        int fd = OK(socket(AF_INET, SOCK_STREAM, 0));
        rc = connect(fd, (struct sockaddr *)&address, sizeof address);
        close(fd);
    }
    OK(vb_close(ctx));
    return NULL;
}

TEST(closing_the_context_ends_a_join_too)
{
    vb_ctx *ctx;
    OK(vb_open(NULL, &ctx));
    pthread_t thread = thread_start(close_once_it_listens, ctx);
    FAILS(vb_group_join(
              ctx,
              VB_GROUP_OPTIONS(.rendezvous = target_of(own_host(), 7555), .key = "k", .ranks = 2),
              &(vb_group *){0}),
          VB_ECANCELED);
    thread_join(thread);
}

TEST(a_multicast_join_is_interrupted)
{
    vb_ctx *ctx;
    vb_ep *ep;
    OK(vb_open(NULL, &ctx));
    OK(vb_interrupt(ctx));
    expect_interrupted(vb_multicast_join(ctx, "239.1.2.3", NULL, &ep));
    OK(vb_interrupt_clear(ctx));
    OK(vb_multicast_join(ctx, "239.1.2.3", NULL, &ep));
    OK(vb_close(ctx));
}
