/* The limits in docs/guarantees.md that the integration suite does not reach. */
#include "support/support.h"

enum {
    WINDOW_BYTES = 512 * 1024,
    DEPTH = 1024,
    MESSAGE_BYTES = 1024
};

TEST(an_operation_past_a_tebibyte_is_refused_before_a_byte_is_touched)
{
    struct pair pair;
    char byte;
    struct iovec halves[] = {{&byte, VB_MESSAGE_MAX}, {&byte, 1}};
    pair_connect(&pair);
    vb_ep *ep = pair.client.ep;
    const void *key = region_alloc(pair.server.ctx, 8, MEM_ALL).key;
    FAILS(vb_send(ep, &byte, VB_MESSAGE_MAX + 1, NULL), VB_ELIMIT);
    CHECK_CONTAINS(vb_error(), "1099511627776");
    FAILS(vb_send(ep, &byte, SIZE_MAX, VB_OP(.flags = VB_ASYNC | VB_QUIET)), VB_ELIMIT);
    FAILS(vb_send(ep, halves, COUNT(halves), VB_OP(.flags = VB_IOV)), VB_ELIMIT);
    FAILS(vb_put(ep, &byte, VB_MESSAGE_MAX + 1, key, 0, NULL), VB_ELIMIT);
    FAILS(vb_get(ep, &byte, VB_MESSAGE_MAX + 1, key, 0, NULL), VB_ELIMIT);
    expect_working(&pair);
    pair_close(&pair);
}

TEST(a_job_may_have_the_most_ranks_and_not_one_more)
{
    vb_ctx *ctx;
    vb_group *group;
    vb_ep *ep;
    make_rendezvous();
    OK(vb_open(NULL, &ctx));
    FAILS(vb_group_join(ctx, VB_GROUP_OPTIONS(.ranks = VB_RANKS_MAX + 1), &group), VB_EINVAL);
    CHECK_CONTAINS(vb_error(), "65536");
    OK(vb_group_join(ctx, VB_GROUP_OPTIONS(.rank = VB_RANKS_MAX - 1, .ranks = VB_RANKS_MAX),
                     &group));
    FAILS(vb_group_ep(group, VB_RANKS_MAX, &ep), VB_EINVAL);
    OK(vb_group_ep(group, VB_RANKS_MAX - 1, &ep));
    send_tagged(ep, 8, 1);
    recv_tagged(ep, 8, 1);
    OK(vb_close(ctx));
}

TEST(a_reason_to_reject_past_its_limit_is_refused_and_the_request_stays)
{
    struct pair pair;
    char reason[VB_DATA_MAX + 2] = "";
    memset(reason, 'x', VB_DATA_MAX + 1);
    pair_listen(&pair, (struct pair_options){0});
    OK(vb_connect(pair.client.ctx, pair.target, NULL, &pair.client.ep));
    AWAIT(&pair.server, VB_EV_REQUEST);
    FAILS(vb_reject(pair.server.listener, reason, NULL), VB_EINVAL);
    OK(vb_accept(pair.server.listener, NULL, &pair.server.ep));
    expect_working(&pair);
    pair_close(&pair);
}

TEST(a_connect_that_a_full_backlog_keeps_out_says_so)
{
    struct pair pair;
    vb_ep *ep;
    pair_listen(&pair, (struct pair_options){.listen = VB_EP_OPTIONS(.backlog = 1)});
    OK(vb_connect(pair.client.ctx, pair.target, NULL, &ep));
    /* On a loaded machine, the first deadlines may pass before any answer. */
    uint32_t timeout_ms = 50;
    for (; timeout_ms < 30000; timeout_ms *= 2) {
        FAILS(
            vb_connect(pair.client.ctx, pair.target, VB_EP_OPTIONS(.timeout_ms = timeout_ms), &ep),
            VB_ETIMEDOUT);
        if (strstr(vb_error(), "vb_accept()"))
            break;
    }
    CHECK_CONTAINS(vb_error(), "1 connections wait there for vb_accept()");
    pair_close(&pair);
}

TEST(a_sender_whose_peer_reads_nothing_stops_at_the_window_and_the_depth)
{
    static uint8_t bytes[MESSAGE_BYTES], sink[MESSAGE_BYTES];
    struct pair pair;
    pair_connect(&pair);
    OK(vb_ep_pause(pair.server.ep, 1));
    int64_t accepted = 0, before;
    do {
        before = accepted;
        while (vb_send(pair.client.ep, bytes, sizeof bytes, VB_OP(.flags = VB_ASYNC | VB_QUIET)) ==
               0)
            accepted++;
        CHECK(!strcmp(vb_error_id(), "again"));
        for (int round = 0; round < 50; round++, sleep_ms(1)) {
            OK(vb_poll(pair.server.ctx, NULL, 0, 0));
            OK(vb_poll(pair.client.ctx, NULL, 0, 0));
        }
        CHECK_RANGE(accepted, DEPTH, DEPTH + WINDOW_BYTES / MESSAGE_BYTES);
    } while (accepted > before);

    while (accepted) {
        int rc = vb_recv(pair.server.ep, sink, sizeof sink, NULL, VB_OP(.timeout_ms = 1));
        CHECK(rc == 0 || rc == VB_ETIMEDOUT);
        accepted -= rc == 0;
        OK(vb_poll(pair.client.ctx, NULL, 0, 0));
    }
    pair_close(&pair);
}
