/* One thread closes what others are using. */
#include "blocked.h"

static struct pair pair;

static void *fail_to_receive(void *ep)
{
    FAILS(vb_recv(ep, &(char){0}, 1, NULL, NULL), VB_ECANCELED);
    CHECK(strstr(vb_error(), "closed") || strstr(vb_error(), "aborted"));
    return NULL;
}

static void *fail_to_accept(void *listener)
{
    FAILS(vb_accept(listener, NULL, &(vb_ep *){0}), VB_ECANCELED);
    CHECK_CONTAINS(vb_error(), "closed the listener");
    return NULL;
}

static void *poll_until_closed(void *ctx)
{
    FAILS(vb_poll(ctx, &(vb_event){0}, 1, VB_FOREVER), VB_ECANCELED);
    CHECK_CONTAINS(vb_error(), "closed the context");
    return NULL;
}

TEST(closing_an_endpoint_ends_the_calls_that_are_blocked_on_it)
{
    for (uint32_t flags = 0; flags <= VB_ABORT; flags += VB_ABORT) {
        pair_connect(&pair);
        pthread_t threads[] = {thread_start(fail_to_receive, pair.server.ep),
                               thread_start(fail_to_receive, pair.server.ep)};
        await_blocked(pair.server.ctx, 2);
        OK(vb_ep_close(pair.server.ep, VB_OP(.flags = flags)));
        thread_join(threads[0]);
        thread_join(threads[1]);
        pair_close(&pair);
    }
}

TEST(closing_a_listener_ends_the_accepts_that_are_blocked_on_it)
{
    pair_listen(&pair, (struct pair_options){0});
    pthread_t threads[] = {thread_start(fail_to_accept, pair.server.listener),
                           thread_start(fail_to_accept, pair.server.listener)};
    await_blocked(pair.server.ctx, 2);
    OK(vb_listener_close(pair.server.listener));
    thread_join(threads[0]);
    thread_join(threads[1]);
    pair_close(&pair);
}

TEST(closing_a_context_ends_every_blocked_call_and_waits_for_it)
{
    pair_connect(&pair);
    pthread_t threads[] = {thread_start(poll_until_closed, pair.server.ctx),
                           thread_start(poll_until_closed, pair.server.ctx),
                           thread_start(fail_to_receive, pair.server.ep),
                           thread_start(fail_to_accept, pair.server.listener)};
    await_blocked(pair.server.ctx, COUNT(threads));
    send_tagged(pair.server.ep, 8, 1);
    OK(vb_close(pair.server.ctx));
    for (size_t i = 0; i < COUNT(threads); i++)
        thread_join(threads[i]);
    recv_tagged(pair.client.ep, 8, 1);
    OK(vb_close(pair.client.ctx));
}

static void *close_and_poll_on(void *ep)
{
    OK(vb_ep_close(ep, NULL));
    for (int i = 0; i < 3; i++)
        CHECK_EQ(vb_poll(pair.server.ctx, &(vb_event){0}, 1, 0), 0);
    return NULL;
}

TEST(an_endpoint_that_an_event_names_outlasts_another_threads_close)
{
    pair_connect(&pair);
    send_tagged(pair.client.ep, 8, 1);
    vb_event event = AWAIT(&pair.server, VB_EV_MESSAGE);
    thread_join(thread_start(close_and_poll_on, event.ep));
    verify(event.data, 8, 1);
    FAILS(vb_send(event.ep, "x", 1, NULL), VB_ECANCELED);
    FAILS(vb_ep_close(event.ep, NULL), VB_ECANCELED);
    pair_close(&pair);
}

static void *close_listener(void *listener)
{
    OK(vb_listener_close(listener));
    return NULL;
}

TEST(a_listener_that_an_event_names_outlasts_another_threads_close)
{
    pair_listen(&pair, (struct pair_options){0});
    OK(vb_connect(pair.client.ctx, pair.target, NULL, &pair.client.ep));
    vb_event event = AWAIT(&pair.server, VB_EV_REQUEST);
    thread_join(thread_start(close_listener, event.listener));
    FAILS(vb_accept(event.listener, VB_OP(.value = event.value), &(vb_ep *){0}), VB_ECANCELED);
    FAILS(vb_reject(event.listener, "", VB_OP(.value = event.value)), VB_EPEER);
    pair_close(&pair);
}

static void *free_group(void *group)
{
    OK(vb_group_free(group));
    return NULL;
}

static void *fail_to_send_large(void *ep)
{
    static uint8_t bytes[LARGE_BYTES];
    CHECK(vb_send(ep, bytes, sizeof bytes, NULL) < 0);
    CHECK_CONTAINS(vb_error(), "closed");
    return NULL;
}

TEST(freeing_a_group_ends_a_send_that_is_blocked_on_the_ranks_own_endpoint)
{
    struct end end = {0};
    vb_group *group;
    make_rendezvous();
    OK(vb_open(VB_OPTIONS(.intake_bytes = 1), &end.ctx));
    OK(vb_group_join(end.ctx, VB_GROUP_OPTIONS(.ranks = 1), &group));
    OK(vb_group_ep(group, 0, &end.ep));
    pthread_t sender = thread_start(fail_to_send_large, end.ep);
    await_blocked(end.ctx, 1);
    CHECK(vb_group_free(group) < 0);
    thread_join(sender);
    OK(vb_close(end.ctx));
}

TEST(a_ranks_endpoint_to_itself_outlasts_its_group_while_an_event_names_it)
{
    struct end end = {0};
    vb_group *group;
    make_rendezvous();
    OK(vb_open(NULL, &end.ctx));
    OK(vb_group_join(end.ctx, VB_GROUP_OPTIONS(.ranks = 1), &group));
    OK(vb_group_ep(group, 0, &end.ep));
    OK(vb_ep_pause(end.ep, 1));
    OK(vb_send(end.ep, "x", 1, ASYNC));
    OK(vb_flush(end.ep, NULL));
    vb_event event = AWAIT(&end, VB_EV_DONE);
    thread_join(thread_start(free_group, group));
    FAILS(vb_flush(event.ep, NULL), VB_ECANCELED);
    OK(vb_close(end.ctx));
}
