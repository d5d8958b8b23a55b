/* The text and id of a failed async operation. */
#include "support/support.h"

static struct pair pair;

static void expect_cause(const vb_event *event, int status, const char *id, const char *text)
{
    CHECK_EQ(event->status, status);
    CHECK_STR(vb_event_error_id(event), id);
    CHECK_CONTAINS(vb_event_error(event), text);
}

TEST(each_event_of_a_batch_has_its_own_cause)
{
    char bytes[8];
    vb_event events[8];
    pair_connect_with(&pair, (struct pair_options){VB_OPTIONS(.flags = VB_PAUSED), NULL, NULL});
    vb_ep *ep = pair.server.ep;
    CHECK(!vb_event_error(NULL) && !vb_event_error_id(NULL));
    OK(vb_recv(ep, bytes, 8, NULL, ASYNC));
    OK(vb_cancel(ep, NULL));
    send_tagged(pair.client.ep, 8, 1);
    FAILS(vb_recv(ep, bytes, 0, NULL, NULL), VB_ERANGE);
    for (size_t room = 3; room <= 5; room += 2)
        OK(vb_recv(ep, bytes, room, NULL, ASYNC));
    OK(vb_recv(ep, bytes, 8, NULL, ASYNC));
    OK(vb_recv(ep, bytes, 8, NULL, ASYNC));
    OK(vb_ep_close(ep, NULL));
    FAILS(vb_wake(NULL), VB_EINVAL);

    CHECK_EQ(vb_poll(pair.server.ctx, events, COUNT(events), 0), 5);
    expect_cause(&events[0], VB_ECANCELED, "canceled", "was cancelled");
    expect_cause(&events[1], VB_ERANGE, "buffer-size", "holds 3");
    expect_cause(&events[2], VB_ERANGE, "buffer-size", "holds 5");
    CHECK(!vb_event_error(&events[3]) && !vb_event_error_id(&events[3]));
    expect_cause(&events[4], VB_ECANCELED, "closed", "closed");
    CHECK_CONTAINS(vb_error(), "vb_wake()");
    vb_event end = AWAIT_STATUS(&pair.client, VB_EV_ENDED, VB_ECLOSED);
    expect_cause(&end, VB_ECLOSED, "closed", "closed");
    pair_close(&pair);
}

TEST(a_put_that_is_refused_once_connected_says_why)
{
    vb_event event;
    pair_listen(&pair, (struct pair_options){.listen = VB_EP_OPTIONS(.flags = VB_ASK)});
    struct region own = region_alloc(pair.client.ctx, 8, MEM_ALL);
    OK(vb_connect(pair.client.ctx, pair.target, VB_EP_OPTIONS(.flags = VB_ASYNC), &pair.client.ep));
    OK(vb_put(pair.client.ep, "x", 1, own.key, 0, ASYNC));
    OK(vb_accept(pair.server.listener, NULL, &pair.server.ep));
    AWAIT(&pair.client, VB_EV_CONNECTED);
    event = AWAIT_STATUS(&pair.client, VB_EV_DONE, VB_EACCESS);
    expect_cause(&event, VB_EACCESS, "foreign-key", "was not made by");
    vb_close(pair.client.ctx);
    OK(vb_close(pair.server.ctx));
}

TEST(a_failed_connect_and_a_cancelled_accept_say_why)
{
    vb_ep *ep;
    pair_listen(&pair, (struct pair_options){.listen = VB_EP_OPTIONS(.flags = VB_ASK)});
    OK(vb_connect(pair.client.ctx, pair.target, VB_EP_OPTIONS(.flags = VB_ASYNC), &ep));
    AWAIT(&pair.server, VB_EV_REQUEST);
    OK(vb_reject(pair.server.listener, "not today", NULL));
    vb_event event = AWAIT_STATUS(&pair.client, VB_EV_CONNECTED, VB_EREFUSED);
    expect_cause(&event, VB_EREFUSED, "rejected", "not today");
    OK(vb_ep_close(ep, NULL));

    OK(vb_connect(pair.client.ctx, pair.target, VB_EP_OPTIONS(.flags = VB_ASYNC), &ep));
    AWAIT(&pair.server, VB_EV_REQUEST);
    OK(vb_accept(pair.server.listener, ASYNC, &ep));
    OK(vb_cancel(ep, NULL));
    CHECK_EQ(vb_poll(pair.server.ctx, &event, 1, VB_FOREVER), 1);
    CHECK_EQ(event.kind, VB_EV_CONNECTED);
    if (event.status) /* It may have been too quick. */
        expect_cause(&event, VB_ECANCELED, "canceled", "was cancelled");
    pair_close(&pair);
}

TEST(a_failed_close_says_why_though_its_endpoint_is_gone)
{
    static uint8_t large[LARGE_BYTES];
    pair_connect(&pair);
    OK(vb_send(pair.server.ep, large, sizeof large, ASYNC));
    OK(vb_ep_close(pair.server.ep, VB_OP(.flags = VB_ASYNC, .timeout_ms = 1, .user = &pair)));
    vb_event event;
    do
        CHECK_EQ(vb_poll(pair.server.ctx, &event, 1, VB_FOREVER), 1);
    while (!event.user);
    CHECK(!event.ep);
    expect_cause(&event, VB_ETIMEDOUT, "undelivered", "may not have been delivered");
    pair_close(&pair);
}
