/* No kind of event, and no peer, starves another. */
#include "support/support.h"

enum {
    OPEN = 32,
    POLLS_MAX = 200
};

/* Polls for fewer events than there are puts open, until one of @kind comes. */
static void expect_seen_among_completions(struct pair *pair, vb_ep *busy, uint32_t kind, int batch)
{
    struct region target = region_alloc(pair->server.ctx, 8, VB_MEM_PUT);
    vb_event events[16];
    for (int polls = 0, open = 0; polls < POLLS_MAX; polls++) {
        for (; open < OPEN; open++)
            OK(vb_put(busy, "x", 1, target.key, 0, ASYNC));
        for (int i = OK(vb_poll(pair->client.ctx, events, batch, VB_FOREVER)); i--;) {
            open -= events[i].kind == VB_EV_DONE;
            if (events[i].kind == kind)
                return;
        }
    }
    FAIL("no event of kind %u came in %d polls", kind, POLLS_MAX);
}

TEST(completions_starve_no_message_or_notification)
{
    for (int variant = 0; variant < 4; variant++) {
        struct pair pair;
        bool notifies = variant & 1;
        pair_connect(&pair);
        OK(notifies ? vb_put(pair.server.ep, "x", 1, region_alloc(pair.client.ctx, 8, MEM_ALL).key,
                             0, VB_OP(.flags = VB_NOTIFY))
                    : vb_send(pair.server.ep, "stop", 4, NULL));
        OK(vb_flush(pair.server.ep, NULL));
        expect_seen_among_completions(
            &pair, pair.client.ep, notifies ? VB_EV_NOTIFY : VB_EV_MESSAGE, variant & 2 ? 16 : 1);
        OK(vb_close(pair.client.ctx));
        vb_close(pair.server.ctx);
    }
}

TEST(one_peers_completions_starve_no_other_peer)
{
    struct pair pair;
    vb_ep *other, *accepted;
    pair_connect(&pair);
    OK(vb_connect(pair.client.ctx, pair.target, NULL, &other));
    OK(vb_accept(pair.server.listener, NULL, &accepted));
    OK(vb_ep_close(accepted, NULL));
    expect_seen_among_completions(&pair, pair.client.ep, VB_EV_ENDED, 4);
    pair_close(&pair);
}

TEST(messages_starve_no_completion_and_a_sends_event_precedes_the_reply)
{
    struct pair pair;
    pair_connect(&pair);
    for (int tag = 0; tag < 8; tag++)
        send_tagged(pair.server.ep, 8, tag);
    OK(vb_flush(pair.server.ep, NULL));
    AWAIT(&pair.client, VB_EV_MESSAGE);
    OK(vb_send(pair.client.ep, "ask", 3, ASYNC));
    AWAIT(&pair.client, VB_EV_DONE);
    pair_close(&pair);
}

TEST(requests_starve_no_message)
{
    struct pair pair;
    vb_ep *callers[8];
    vb_event event;
    pair_connect(&pair);
    for (size_t i = 0; i < COUNT(callers); i++) {
        OK(vb_connect(pair.client.ctx, pair.target, NULL, &callers[i]));
        OK(vb_flush(callers[i], NULL));
    }
    send_tagged(pair.client.ep, 8, 1);
    OK(vb_flush(pair.client.ep, NULL));
    int requests = 0;
    while (OK(vb_poll(pair.server.ctx, &event, 1, VB_FOREVER)) && event.kind == VB_EV_REQUEST)
        requests++;
    CHECK_EQ(event.kind, VB_EV_MESSAGE);
    CHECK_RANGE(requests, 0, COUNT(callers) / 2);
    OK(vb_close(pair.server.ctx));
    OK(vb_close(pair.client.ctx));
}

TEST(every_message_of_a_long_batch_can_be_kept_or_echoed_in_any_order)
{
    enum {
        MANY = 300
    };
    static vb_event events[MANY];
    char bytes[16];
    struct pair pair;
    pair_connect(&pair);
    for (int tag = 0; tag < MANY; tag++) {
        fill(bytes, sizeof bytes, tag);
        OK(vb_send(pair.client.ep, bytes, sizeof bytes, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
        OK(vb_flush(pair.client.ep, ASYNC));
        AWAIT(&pair.client, VB_EV_DONE);
    }
    for (int polls = 0; polls < MANY; polls++)
        OK(vb_poll(pair.server.ctx, NULL, 0, 0));
    CHECK_EQ(vb_poll(pair.server.ctx, events, MANY, 0), MANY);
    for (int i = 0; i < MANY; i += 2)
        OK(vb_keep(pair.server.ctx, events[i * 7 % MANY].data));
    FAILS(vb_keep(pair.server.ctx, events[0].data), VB_EINVAL);
    FAILS(vb_release(pair.server.ctx, events[1].data), VB_EINVAL);
    OK(vb_send(pair.server.ep, (char *)events[1].data + 8, 8, ASYNC));
    AWAIT(&pair.server, VB_EV_DONE);
    for (int i = 0; i < MANY; i += 2) {
        verify(events[i].data, 16, i);
        OK(vb_release(pair.server.ctx, events[i].data));
    }
    pair_close(&pair);
}
