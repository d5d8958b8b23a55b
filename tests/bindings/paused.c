/* VB_PAUSED: vb_poll() leaves messages to receives. */
#include "support/support.h"

#include <poll.h>
#include <string.h>

static struct pair pair;

static void connect_paused(void)
{
    pair_connect_with(&pair, (struct pair_options){VB_OPTIONS(.flags = VB_PAUSED), NULL, NULL});
}

/* They arrive during polls, of which none may give an event. */
static void await_unread(struct end *end, uint64_t count)
{
    while (info_of(end->ep)->waiting_messages < count)
        CHECK_EQ(vb_poll(end->ctx, &(vb_event){0}, 1, 1), 0);
}

TEST(polls_take_no_message_from_a_later_receive)
{
    connect_paused();
    for (int side = 0; side < 2; side++) {
        struct end *end = side ? &pair.client : &pair.server;
        uint64_t word;
        for (uint64_t round = 0; round < 3; round++) {
            OK(vb_recv(end->ep, &word, 8, NULL, ASYNC));
            send_tagged(end->other->ep, 8, round);
            AWAIT(end, VB_EV_DONE);
            verify(&word, 8, round);
            send_tagged(end->other->ep, 8, 7);
            await_unread(end, 1);
            recv_tagged(end->ep, 8, 7);
        }
    }
    OK(vb_ep_pause(pair.server.ep, 0));
    send_tagged(pair.client.ep, 8, 1);
    verify(AWAIT(&pair.server, VB_EV_MESSAGE).data, 8, 1);
    pair_close(&pair);
}

TEST(unread_messages_let_the_descriptor_rest_and_hold_back_the_end)
{
    connect_paused();
    send_tagged(pair.client.ep, 8, 1);
    await_unread(&pair.server, 1);
    struct pollfd watch = {OK(vb_fd(pair.server.ctx)), POLLIN, 0};
    do
        CHECK_EQ(vb_poll(pair.server.ctx, &(vb_event){0}, 1, VB_ARM), 0);
    while (OK(poll(&watch, 1, 5)));

    OK(vb_ep_close(pair.client.ep, NULL));
    while (strcmp(info_of(pair.server.ep)->state, "closed") != 0)
        CHECK_EQ(vb_poll(pair.server.ctx, &(vb_event){0}, 1, 1), 0);
    CHECK_EQ(vb_poll(pair.server.ctx, &(vb_event){0}, 1, 0), 0);
    recv_tagged(pair.server.ep, 8, 1);
    AWAIT_STATUS(&pair.server, VB_EV_ENDED, VB_ECLOSED);
    pair_close(&pair);
}

static void *send_first(void *ep)
{
    send_tagged(ep, MIB, 3);
    recv_tagged(ep, MIB, 3);
    return NULL;
}

TEST(both_ends_may_still_send_first)
{
    connect_paused();
    pthread_t other = thread_start(send_first, pair.client.ep);
    send_first(pair.server.ep);
    thread_join(other);
    pair_close(&pair);
}
