/* vb_interrupt_when(): blocked calls ask whether to stop. */
#include "support/support.h"

#include <signal.h>
#include <stdatomic.h>

static struct pair pair;
static uint8_t large[MIB];

/* Each thread plans what its own calls are told. */
static _Thread_local struct {
    int asked, stops_at;
    void (*first_does)(void);
    int64_t since_ms;
} plan;

static int should_stop(void *argument)
{
    CHECK(argument == &pair);
    CHECK(now_ms() - plan.since_ms >= 49);
    void (*does)(void) = plan.first_does;
    plan.first_does = NULL;
    if (does)
        does();
    return ++plan.asked == plan.stops_at;
}

static void stop_at(int question, void (*first_does)(void))
{
    plan.asked = 0;
    plan.stops_at = question;
    plan.first_does = first_does;
    plan.since_ms = now_ms();
}

static void connect_checked(void)
{
    pair_connect(&pair);
    OK(vb_interrupt_when(pair.server.ctx, should_stop, &pair));
}

static void expect_stopped(int rc)
{
    CHECK_EQ(rc, VB_EINTR);
    CHECK_STR(vb_error_id(), "interrupted");
    CHECK_EQ(plan.asked, plan.stops_at);
}

static int join(uint32_t rank)
{
    const char *address = target_of(own_host(), 7555 + rank);
    return vb_group_join(
        pair.server.ctx,
        VB_GROUP_OPTIONS(.rendezvous = address, .key = "k", .ranks = 2, .rank = rank),
        &(vb_group *){0});
}

enum {
    KINDS_OF_CALL = 9
};

static int block_in(uintptr_t kind)
{
    vb_ctx *ctx = pair.server.ctx;
    vb_ep *ep = pair.server.ep;
    switch (kind) {
    case 0:
        return vb_poll(ctx, &(vb_event){0}, 1, VB_FOREVER);
    case 1:
        return vb_accept(pair.server.listener, NULL, &ep);
    case 2:
        return vb_recv(ep, &(char){0}, 1, NULL, NULL);
    case 3:
        return vb_send(ep, large, sizeof large, NULL);
    case 4:
        return vb_recv_tagged(ep, &(char){0}, 1, NULL, NULL);
    case 5:
        return vb_recv_notification(ep, NULL, NULL);
    case 6:
        return vb_connect(ctx, target_of(own_host(), 1),
                          VB_EP_OPTIONS(.flags = VB_AWAIT_SERVER, .timeout_ms = 100000), &ep);
    default:
        return join(kind - 7);
    }
}

static void call_the_library(void)
{
    FAILS(vb_recv(pair.server.ep, large, 1, NULL,
                  VB_OP(.flags = VB_TAGGED, .tag = 1, .timeout_ms = 1)),
          VB_ETIMEDOUT);
    vb_listener *listener;
    OK(vb_listen(pair.server.ctx, listen_address(0), NULL, &listener));
    OK(vb_listener_close(listener));
}

static void *block(void *kind)
{
    stop_at(2 + (int)((uintptr_t)kind % 2), call_the_library);
    expect_stopped(block_in((uintptr_t)kind));
    return NULL;
}

TEST(each_kind_of_call_asks_in_its_own_thread_and_stops_alone)
{
    pthread_t threads[KINDS_OF_CALL];
    connect_checked();
    for (uintptr_t kind = 0; kind < KINDS_OF_CALL; kind++)
        threads[kind] = thread_start(block, (void *)kind); // NOLINT(performance-no-int-to-ptr)
    for (int kind = 0; kind < KINDS_OF_CALL; kind++)
        thread_join(threads[kind]);
    expect_working(&pair);
    pair_close(&pair);
}

TEST(a_lone_receive_stops_and_none_asks_once_the_function_is_removed)
{
    connect_checked();
    stop_at(1, NULL);
    expect_stopped(block_in(2));
    OK(vb_interrupt_when(pair.server.ctx, NULL, NULL));
    CHECK_EQ(vb_poll(pair.server.ctx, &(vb_event){0}, 1, 70), 0);
    CHECK_EQ(plan.asked, 1);
    FAILS(vb_interrupt_when(NULL, NULL, NULL), VB_EINVAL);
    pair_close(&pair);
}

/* The sender returns only once somebody at this end has made progress. */
static void send_to_the_blocked_call(void)
{
    send_tagged(pair.client.ep, sizeof large, 4);
    OK(vb_flush(pair.client.ep, NULL));
}

TEST(the_operation_goes_on_while_its_call_asks_and_may_still_succeed)
{
    connect_checked();
    stop_at(1, send_to_the_blocked_call);
    OK(vb_recv(pair.server.ep, large, sizeof large, NULL, NULL));
    verify(large, sizeof large, 4);
    CHECK_EQ(plan.asked, 1);
    pair_close(&pair);
}

static void *receive_tagged(void *unused)
{
    OK(vb_recv_tagged(pair.server.ep, &(char){0}, 1, NULL, NULL));
    return unused;
}

static pthread_t other;

static void serve_the_other_thread(void)
{
    OK(vb_send(pair.client.ep, "x", 1, VB_OP(.flags = VB_TAGGED)));
    thread_join(other);
}

TEST(other_blocked_calls_go_on_meanwhile)
{
    connect_checked();
    other = thread_start(receive_tagged, NULL);
    stop_at(1, serve_the_other_thread);
    expect_stopped(block_in(2));
    pair_close(&pair);
}

static void fail_in_the_same_way(void)
{
    send_tagged(pair.client.ep, 100, 1);
    FAILS(vb_recv(pair.server.ep, large, 7, NULL, NULL), VB_ERANGE);
    CHECK_CONTAINS(vb_error(), "holds 7");
}

TEST(a_nested_failure_does_not_replace_the_cause_of_the_blocked_call)
{
    connect_checked();
    stop_at(0, fail_in_the_same_way);
    FAILS(block_in(2), VB_ERANGE);
    CHECK_CONTAINS(vb_error(), "holds 1;");
    pair_close(&pair);
}

static atomic_bool has_returned;

static void on_signal(int number)
{
    (void)number;
}

static void *keep_signalling(void *thread)
{
    for (; !has_returned; sleep_ms(2))
        pthread_kill(*(pthread_t *)thread, SIGUSR1);
    return NULL;
}

static int stop_at_once(void *unused)
{
    (void)unused;
    return 1;
}

/* Without a signal, each of these calls would time out before it asks. */
TEST(a_signal_makes_a_sleeping_call_ask_at_once)
{
    pair_connect(&pair);
    OK(vb_interrupt_when(pair.server.ctx, stop_at_once, NULL));
    OK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL));
    pthread_t self = pthread_self(), signaller = thread_start(keep_signalling, &self);
    int rc;
    do
        rc = vb_recv(pair.server.ep, large, 1, NULL, VB_OP(.timeout_ms = 40));
    while (rc == VB_ETIMEDOUT);
    CHECK_EQ(rc, VB_EINTR);
    has_returned = true;
    thread_join(signaller);
    pair_close(&pair);
}

static void *keep_putting(void *key)
{
    while (!has_returned)
        OK(vb_put(pair.client.ep, large, 8, key, 0, VB_OP(.flags = VB_NOTIFY)));
    return NULL;
}

static void *keep_taking(void *unused)
{
    while (vb_recv_notification(pair.server.ep, NULL, NULL) == 0)
        continue;
    return unused;
}

TEST(a_call_asks_though_the_context_is_never_idle)
{
    connect_checked();
    struct region region = region_alloc(pair.server.ctx, 8, VB_MEM_PUT);
    pthread_t putter = thread_start(keep_putting, (void *)region.key);
    pthread_t taker = thread_start(keep_taking, NULL);
    stop_at(1, NULL);
    expect_stopped(block_in(2));
    has_returned = true;
    thread_join(putter);
    OK(vb_ep_close(pair.client.ep, NULL));
    thread_join(taker);
    pair_close(&pair);
}

TEST(a_stopped_close_of_an_endpoint_goes_on_in_the_background)
{
    connect_checked();
    fill(large, sizeof large, 6);
    OK(vb_send(pair.server.ep, large, sizeof large, ASYNC));
    stop_at(1, NULL);
    expect_stopped(vb_ep_close(pair.server.ep, NULL));
    recv_tagged(pair.client.ep, sizeof large, 6);
    pair_close(&pair);
}

TEST(a_stopped_close_of_the_context_reports_the_loss)
{
    connect_checked();
    OK(vb_send(pair.server.ep, large, sizeof large, ASYNC));
    stop_at(1, NULL);
    FAILS(vb_close(pair.server.ctx), VB_EPEER);
    CHECK_STR(vb_error_id(), "undelivered");
    CHECK_CONTAINS(vb_error(), "vb_close() was interrupted");
    CHECK_EQ(plan.asked, 1);
    FAILS(vb_recv(pair.client.ep, large, sizeof large, NULL, NULL), VB_EPEER);
    OK(vb_close(pair.client.ctx));
}

static void *close_the_context(void *unused)
{
    OK(vb_close(pair.server.ctx));
    return unused;
}

static void let_another_thread_close(void)
{
    other = thread_start(close_the_context, NULL);
    FAILS(vb_recv(pair.client.ep, NULL, 0, NULL, NULL), VB_ECLOSED);
}

TEST(closing_the_context_waits_for_a_call_that_is_asking)
{
    connect_checked();
    stop_at(0, let_another_thread_close);
    FAILS(block_in(2), VB_ECANCELED);
    thread_join(other);
    OK(vb_close(pair.client.ctx));
}
