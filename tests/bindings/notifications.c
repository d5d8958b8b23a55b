/* vb_recv_notification(). */
#include "support/support.h"

static struct pair pair;
static struct region region;

static void connect_with(uint32_t flags)
{
    pair_connect_with(&pair, (struct pair_options){VB_OPTIONS(.flags = flags), NULL, NULL});
    region = region_alloc(pair.server.ctx, 8, VB_MEM_PUT);
}

static void notify(uint64_t value)
{
    OK(vb_put(pair.client.ep, &value, 8, region.key, 0, VB_OP(.flags = VB_NOTIFY, .value = value)));
}

TEST(open_receives_take_notifications_in_order_and_the_rest_are_events)
{
    uint64_t values[2] = {0};
    connect_with(0);
    OK(vb_recv_notification(pair.server.ep, &values[0], ASYNC));
    OK(vb_recv_notification(pair.server.ep, &values[1], VB_OP(.flags = VB_ASYNC, .user = &pair)));
    OK(vb_recv_notification(pair.server.ep, NULL, ASYNC));
    CHECK_EQ(info_of(pair.server.ep)->open_receives, 3);
    OK(vb_cancel(pair.server.ep, &pair));
    AWAIT_STATUS(&pair.server, VB_EV_DONE, VB_ECANCELED);
    for (uint64_t i = 0; i < 3; i++)
        notify(UINT64_MAX - i);
    CHECK_EQ(AWAIT(&pair.server, VB_EV_DONE).value, UINT64_MAX);
    CHECK_EQ(AWAIT(&pair.server, VB_EV_DONE).value, UINT64_MAX - 1);
    CHECK_EQ(AWAIT(&pair.server, VB_EV_NOTIFY).value, UINT64_MAX - 2);
    CHECK(values[0] == UINT64_MAX && values[1] == 0);

    OK(vb_recv_notification(pair.server.ep, NULL, ASYNC));
    OK(vb_ep_close(pair.server.ep, NULL));
    AWAIT_STATUS(&pair.server, VB_EV_DONE, VB_ECANCELED);
    pair_close(&pair);
}

TEST(a_timeout_loses_nothing_and_the_end_comes_after_the_last)
{
    uint64_t value;
    connect_with(VB_PAUSED);
    FAILS(vb_recv_notification(pair.server.ep, &value, VB_OP(.timeout_ms = 1)), VB_ETIMEDOUT);
    CHECK_CONTAINS(vb_error(), "no notification came");
    FAILS(vb_recv_notification(pair.server.ep, &value, VB_OP(.flags = VB_ALLOC)), VB_EINVAL);
    notify(1);
    notify(2);
    send_tagged(pair.client.ep, 8, 1);
    OK(vb_ep_close(pair.client.ep, NULL));
    recv_tagged(pair.server.ep, 8, 1);
    FAILS(vb_recv(pair.server.ep, NULL, 0, NULL, NULL), VB_ECLOSED);
    OK(vb_recv_notification(pair.server.ep, &value, NULL));
    CHECK_EQ(value, 1);
    OK(vb_recv_notification(pair.server.ep, &value, ASYNC));
    AWAIT(&pair.server, VB_EV_DONE);
    CHECK_EQ(value, 2);
    AWAIT_STATUS(&pair.server, VB_EV_ENDED, VB_ECLOSED);
    FAILS(vb_recv_notification(pair.server.ep, &value, NULL), VB_ECLOSED);
    FAILS(vb_recv_notification(pair.server.ep, &value, ASYNC), VB_ECLOSED);
    pair_close(&pair);
}

TEST(a_waiting_receive_learns_that_the_peer_has_gone)
{
    connect_with(0);
    OK(vb_recv_notification(pair.server.ep, NULL, ASYNC));
    OK(vb_ep_close(pair.client.ep, VB_OP(.flags = VB_ABORT)));
    AWAIT_STATUS(&pair.server, VB_EV_DONE, VB_EPEER);
    pair_close(&pair);
}

enum {
    MORE_THAN_A_WINDOW = 10000
};

static void *send_then_notify(void *unused)
{
    send_tagged(pair.client.ep, MIB, 1);
    for (uint64_t i = 0; i < MORE_THAN_A_WINDOW; i++)
        notify(i);
    return unused;
}

TEST(notifications_keep_coming_behind_an_unread_message)
{
    connect_with(VB_PAUSED);
    pthread_t sender = thread_start(send_then_notify, NULL);
    for (uint64_t i = 0, value; i < MORE_THAN_A_WINDOW; i++) {
        OK(vb_recv_notification(pair.server.ep, &value, NULL));
        CHECK_EQ(value, i);
    }
    CHECK_EQ(*(uint64_t *)region.bytes, MORE_THAN_A_WINDOW - 1);
    thread_join(sender);
    recv_tagged(pair.server.ep, MIB, 1);
    pair_close(&pair);
}
