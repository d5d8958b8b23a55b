/* Short async messages take a path of their own, which must mix with the general one at any time.
 */
#include "support/support.h"

enum {
    PEERS = 3,
    SLOTS = 8,
    ROOM = 300,
    STEPS = 6000
};

struct slot {
    struct channel *channel;
    uint8_t *bytes;
    bool is_open;
};

/* One connection, from the client to the server. */
struct channel {
    vb_ep *from, *to;
    uint64_t sent, finished, received;
    struct slot slots[SLOTS];
    uint8_t out[SLOTS][ROOM];
    int open_receives;
};

static size_t length_of(uint64_t number)
{
    return number % 16 == 5 ? ROOM : number % 16 == 9 ? number % 8 : 8 + number % 9;
}

static void send_next(struct channel *channel, uint32_t more)
{
    if (channel->sent - channel->finished == SLOTS)
        return;
    uint8_t *bytes = channel->out[channel->sent % SLOTS];
    fill(bytes, length_of(channel->sent), channel->sent);
    OK(vb_send(channel->from, bytes, length_of(channel->sent),
               VB_OP(.flags = VB_ASYNC | more, .user = (void *)(uintptr_t)channel->sent)));
    channel->sent++;
}

static void post_receive(struct slot *slot, vb_mem *mem)
{
    if (slot->is_open)
        return;
    OK(vb_recv(slot->channel->to, slot->bytes, ROOM, NULL,
               VB_OP(.flags = VB_ASYNC, .mem = mem, .user = slot)));
    slot->is_open = true;
    slot->channel->open_receives++;
}

static void poll_sender(vb_ctx *ctx, int max)
{
    vb_event events[2 * SLOTS];
    for (int count = OK(vb_poll(ctx, events, max, 0)), i = 0; i < count; i++) {
        struct channel *channel = events[i].ep_user;
        CHECK_EQ(events[i].kind, VB_EV_DONE);
        OK(events[i].status);
        CHECK(events[i].ep == channel->from && !events[i].len && !events[i].data);
        CHECK_EQ((uintptr_t)events[i].user, channel->finished++);
    }
}

static void poll_receiver(vb_ctx *ctx, int max)
{
    vb_event events[2 * SLOTS];
    for (int count = OK(vb_poll(ctx, events, max, 0)), i = 0; i < count; i++) {
        const vb_event *event = &events[i];
        struct channel *channel = event->ep_user;
        struct slot *slot = event->user;
        CHECK(event->ep == channel->to);
        CHECK_EQ(event->kind, slot ? VB_EV_DONE : VB_EV_MESSAGE);
        if (slot) {
            CHECK(slot->is_open && slot->channel == channel);
            slot->is_open = false;
            channel->open_receives--;
        }
        if (slot && event->status == VB_ECANCELED)
            continue;
        OK(event->status);
        CHECK_EQ(event->len, length_of(channel->received));
        verify(slot ? slot->bytes : event->data, event->len, channel->received++);
    }
}

TEST(each_short_async_call_has_one_event_and_messages_keep_their_order)
{
    struct pair pair;
    struct channel channels[PEERS] = {0};
    uint64_t seed = test_seed();
    pair_listen(&pair, (struct pair_options){0});
    struct region room = region_alloc(pair.server.ctx, (size_t)PEERS * SLOTS * ROOM, 0);
    for (struct channel *channel = channels; channel < channels + PEERS; channel++) {
        OK(vb_connect(pair.client.ctx, pair.target, NULL, &channel->from));
        OK(vb_accept(pair.server.listener, NULL, &channel->to));
        vb_ep_set_user(channel->from, channel);
        vb_ep_set_user(channel->to, channel);
        for (int i = 0; i < SLOTS; i++, room.bytes += ROOM)
            channel->slots[i] = (struct slot){channel, room.bytes, false};
    }
    for (int step = 0; step < STEPS; step++) {
        uint64_t choice = draw(&seed);
        /* The fast path needs runs with one peer, and messages are lent only with no receive. */
        struct channel *channel = &channels[(step / 500 % 2 ? choice >> 8 : 0) % PEERS];
        struct slot *slot = &channel->slots[(choice >> 16) % SLOTS];
        int max = 1 + (int)((choice >> 24) % (2 * SLOTS));
        bool is_rare = (choice >> 32) % 16 == 0;
        if (choice % 8 < 2)
            send_next(channel, is_rare ? VB_MORE : 0);
        else if (choice % 8 < 4 && step / 1000 % 3)
            post_receive(slot, choice >> 40 & 1 ? room.mem : NULL);
        else if (choice % 8 == 4 && is_rare && slot->is_open)
            vb_cancel(channel->to, slot);
        else if (choice % 8 == 5)
            poll_sender(pair.client.ctx, max);
        else
            poll_receiver(pair.server.ctx, max);
    }
    for (struct channel *channel = channels; channel < channels + PEERS; channel++) {
        while (channel->finished < channel->sent || channel->received < channel->sent ||
               channel->open_receives) {
            if (channel->sent - channel->received < (uint64_t)channel->open_receives)
                send_next(channel, 0);
            poll_sender(pair.client.ctx, SLOTS);
            poll_receiver(pair.server.ctx, SLOTS);
        }
    }
    OK(vb_mem_free(room.mem));
    OK(vb_close(pair.client.ctx));
    OK(vb_close(pair.server.ctx));
}

/* Make the connection take the fast path, both ways. */
static void exchange_async(struct pair *pair)
{
    uint64_t word = 0;
    for (int i = 0; i < 200; i++) {
        OK(vb_recv(pair->server.ep, &word, sizeof word, NULL, ASYNC));
        OK(vb_send(pair->client.ep, "12345678", 8, ASYNC));
        AWAIT(&pair->client, VB_EV_DONE);
        CHECK_EQ(AWAIT(&pair->server, VB_EV_DONE).len, 8);
        OK(vb_poll(pair->server.ctx, &(vb_event){0}, 1, 0));
    }
}

TEST(a_short_async_receive_that_is_too_small_leaves_the_message_queued)
{
    struct pair pair;
    uint8_t bytes[16] = {0};
    pair_connect(&pair);
    exchange_async(&pair);
    OK(vb_recv(pair.server.ep, bytes, 8, NULL, ASYNC));
    send_tagged(pair.client.ep, 9, 1);
    CHECK_EQ(AWAIT_STATUS(&pair.server, VB_EV_DONE, VB_ERANGE).len, 9);
    CHECK_EQ(bytes[8], 0);
    recv_tagged(pair.server.ep, 9, 1);
    pair_close(&pair);
}

TEST(a_short_async_receive_holds_its_region_until_its_event)
{
    struct pair pair;
    pair_connect(&pair);
    exchange_async(&pair);
    struct region room = region_alloc(pair.server.ctx, 8, 0);
    for (int names_it = 0; names_it < 2; names_it++) {
        OK(vb_recv(pair.server.ep, room.bytes, 8, NULL,
                   VB_OP(.flags = VB_ASYNC, .mem = names_it ? room.mem : NULL)));
        FAILS(vb_mem_free(room.mem), VB_EBUSY);
        send_tagged(pair.client.ep, 8, names_it);
        AWAIT(&pair.server, VB_EV_DONE);
        verify(room.bytes, 8, names_it);
    }
    OK(vb_mem_free(room.mem));
    pair_close(&pair);
}

TEST(short_async_sends_stop_at_the_depth_and_their_events_outlast_the_endpoint)
{
    enum {
        DEPTH = 6
    };
    struct pair pair;
    pair_connect_with(&pair, (struct pair_options){.connect = VB_EP_OPTIONS(.depth = DEPTH)});
    exchange_async(&pair);
    for (int i = 0; i < DEPTH; i++)
        OK(vb_send(pair.client.ep, "12345678", 8, ASYNC));
    FAILS(vb_send(pair.client.ep, "12345678", 8, ASYNC), VB_EAGAIN);
    for (int i = 0; i < DEPTH; i++)
        AWAIT(&pair.client, VB_EV_DONE);
    AWAIT(&pair.client, VB_EV_WRITABLE);
    OK(vb_send(pair.client.ep, "12345678", 8, ASYNC));
    OK(vb_ep_close(pair.client.ep, NULL));
    CHECK(!AWAIT(&pair.client, VB_EV_DONE).ep);
    OK(vb_close(pair.client.ctx));
    vb_close(pair.server.ctx);
}
