/* One host's handshakes cannot keep another host out. */
#include "support/support.h"

#include "api/context.h"
#include "connect/notice.h"
#include "connect/quota.h"

enum {
    DIALS_AT_ONCE = 64,
    CONTEXTS = VBI_HANDSHAKES_MAX / DIALS_AT_ONCE + 1,
    LONG_TIMEOUT_MS = 600 * 1000 /* so that no slot is freed by its deadline */
};

#define LONG_TIMEOUT VB_OPTIONS(.timeout_ms = LONG_TIMEOUT_MS, .queues = "P,256,4")

/* It begins more handshakes than there are slots, and waits for them all. */
ROLE(crowd)
{
    vb_ctx *contexts[CONTEXTS];
    vb_ep *ep;
    for (unsigned i = 0; i < CONTEXTS; i++) {
        OK(vb_open(LONG_TIMEOUT, &contexts[i]));
        for (unsigned j = 0; j < DIALS_AT_ONCE; j++)
            OK(vb_connect(contexts[i], "127.1.0.1:7471", VB_EP_OPTIONS(.flags = VB_ASYNC), &ep));
    }
    for (unsigned i = 0, connected = 0; connected < CONTEXTS * DIALS_AT_ONCE; i++) {
        vb_event event;
        if (!OK(vb_poll(contexts[i % CONTEXTS], &event, 1, i % CONTEXTS ? 0 : 1)))
            continue;
        CHECK_EQ(event.status, 0);
        connected += event.kind == VB_EV_CONNECTED;
    }
    peer_send(parent, 0);
    peer_recv(parent); /* It is killed here. */
}

ROLE(latecomer)
{
    vb_ctx *ctx;
    vb_ep *ep;
    OK(vb_open(VB_OPTIONS(.timeout_ms = 30000), &ctx));
    OK(vb_connect(ctx, "127.1.0.1:7471", VB_EP_OPTIONS(.data = "late", .data_len = 4), &ep));
    peer_send(parent, 0);
    peer_recv(parent);
}

static unsigned read_count(vb_ctx *ctx, const unsigned *count)
{
    vbi_ctx_lock(ctx);
    unsigned value = *count;
    vbi_ctx_unlock(ctx);
    return value;
}

static struct peer *fill_slots(struct end *end)
{
    OK(vb_open(LONG_TIMEOUT, &end->ctx));
    OK(vb_listen(end->ctx, "127.1.0.1:7471", VB_EP_OPTIONS(.flags = VB_ASK), &end->listener));
    struct peer *peer = peer_start_on("node-b", crowd);
    while (read_count(end->ctx, &end->ctx->agent.quotas.handshakes) < VBI_HANDSHAKES_MAX)
        sleep_ms(5);
    return peer;
}

TEST(the_host_that_holds_every_slot_gives_one_up_and_still_connects_in_full)
{
    struct end end = {0};
    struct peer *many = fill_slots(&end), *late = peer_start_on("node-c", latecomer);
    while (!peer_has_sent(late)) {
        vb_event event;
        if (OK(vb_poll(end.ctx, &event, 1, 5)) && event.kind == VB_EV_REQUEST && event.len)
            OK(vb_accept(end.listener, VB_OP(.value = event.value), &end.ep));
        CHECK_RANGE(read_count(end.ctx, &end.ctx->agent.quotas.handshakes), 0, VBI_HANDSHAKES_MAX);
    }
    while (!peer_has_sent(many))
        if (vb_accept(end.listener, ASYNC, &end.ep) < 0)
            OK(vb_poll(end.ctx, &(vb_event){0}, 1, 1));
    peer_kill(many);
    peer_kill(late);
}

/* The program makes no call, so no link is freed. */
TEST(the_links_of_one_hosts_failed_handshakes_stop_only_that_host)
{
    static const uint8_t sources[2][16] = {{0xfd, [15] = 1}, {0xfd, [15] = 2}};
    vb_ctx *ctx;
    struct vbi_quota *quotas[2] = {0};
    struct vbi_slot *victim;
    unsigned held[2] = {0};
    OK(vb_open(NULL, &ctx));
    struct vbi_agent *agent = &ctx->agent;
    vbi_ctx_lock(ctx);
    for (unsigned i = 0; i < 2; i++) {
        OK(vbi_quota_get(agent, sources[i], false, &quotas[i]));
        for (; vbi_quota_admit(agent, quotas[i], &victim) == 0; held[i]++) {
            struct vbi_notice *notice = allocate(sizeof *notice);
            notice->quota = quotas[i];
            vbi_notice_post(agent, notice, VBI_NOTICE_DISCARD, NULL);
        }
    }
    CHECK_EQ(held[0], VBI_HANDSHAKES_MAX);
    CHECK_RANGE(held[1], DIALS_AT_ONCE, VBI_HANDSHAKES_MAX);
    CHECK_EQ(agent->discards, 0); /* which would hold back this end's own dials */
    vbi_ctx_unlock(ctx);
    while (read_count(ctx, &agent->quotas.discards))
        OK(vb_poll(ctx, &(vb_event){0}, 1, 1));
    vbi_ctx_lock(ctx);
    for (unsigned i = 0; i < 2; i++) {
        OK(vbi_quota_admit(agent, quotas[i], &victim));
        vbi_quota_drop(agent, quotas[i]);
    }
    CHECK(vbi_list_empty(&agent->quotas.all));
    vbi_ctx_unlock(ctx);
    OK(vb_close(ctx));
}
