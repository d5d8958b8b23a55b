/* A flush or a close that returns 0 means that everything before it arrived. */
#include "support/support.h"

#define QUIET VB_OP(.flags = VB_ASYNC | VB_QUIET)
#define SHORT_MESSAGES VB_EP_OPTIONS(.max_message = 100)

static const char bytes[200];

ROLE(server_that_is_killed)
{
    struct end end = serve(NULL);
    send_key(end.ep, region_alloc(end.ctx, 4, VB_MEM_PUT).mem);
    peer_barrier(parent);
    peer_recv(parent);
}

static void expect_loss_reported(bool polls)
{
    shorten_timeout();
    struct peer *server = peer_start(server_that_is_killed);
    struct end end = dial(server, NULL);
    uint8_t key[VB_KEY_MAX];
    recv_key(end.ep, key);
    peer_barrier(server);
    peer_suspend(server);
    /* Over shm a message has reached the peer's host as soon as it is written. */
    OK(strcmp(test_transport(), "shm") ? vb_send(end.ep, "lost", 4, NULL)
                                       : vb_put(end.ep, "lost", 4, key, 0, NULL));
    peer_kill(server);
    if (polls)
        AWAIT_STATUS(&end, VB_EV_ENDED, VB_EPEER);
    else
        FAILS(vb_recv(end.ep, NULL, 0, NULL, NULL), VB_EPEER);
    FAILS(vb_flush(end.ep, NULL), VB_EPEER);
    FAILS(vb_close(end.ctx), VB_EPEER);
    CHECK_CONTAINS(vb_error_id(), "undelivered");
}

TEST(closing_the_context_reports_a_loss_whichever_calls_and_events_told_of_the_failure)
{
    expect_loss_reported(false);
    expect_loss_reported(true);
}

TEST(an_async_call_that_the_peer_is_known_not_to_take_is_refused_at_once)
{
    struct pair pair;
    pair_connect_with(&pair, (struct pair_options){.listen = SHORT_MESSAGES});
    FAILS(vb_send(pair.client.ep, bytes, sizeof bytes, QUIET), VB_ELIMIT);
    FAILS(vb_put(pair.client.ep, bytes, 8, region_alloc(pair.client.ctx, 8, MEM_ALL).key, 0, QUIET),
          VB_EACCESS);
    expect_no_event(&pair.client);
    OK(vb_flush(pair.client.ep, NULL));
    pair_close(&pair);
}

static void expect_hole_reported(bool polls, bool closes_endpoint)
{
    struct pair pair;
    pair_listen(
        &pair, (struct pair_options){.listen = VB_EP_OPTIONS(.flags = VB_ASK, .max_message = 100)});
    OK(vb_connect(pair.client.ctx, pair.target, VB_EP_OPTIONS(.flags = VB_ASYNC), &pair.client.ep));
    OK(vb_send(pair.client.ep, bytes, sizeof bytes, QUIET));
    OK(vb_accept(pair.server.listener, NULL, &pair.server.ep));
    if (polls) {
        AWAIT(&pair.client, VB_EV_CONNECTED);
        AWAIT_STATUS(&pair.client, VB_EV_DONE, VB_ELIMIT);
    }
    for (int flushes = 0; flushes < 2; flushes++) {
        FAILS(vb_flush(pair.client.ep, NULL), VB_ELIMIT);
        CHECK_CONTAINS(vb_error(), "at most 100 bytes");
    }
    expect_working(&pair);
    if (closes_endpoint)
        FAILS(vb_ep_close(pair.client.ep, NULL), VB_ELIMIT);
    CHECK_EQ(vb_close(pair.client.ctx), closes_endpoint ? 0 : VB_ELIMIT);
    CHECK_CONTAINS(vb_error_id(), "undelivered");
    OK(vb_close(pair.server.ctx));
}

TEST(an_accepted_send_that_fails_alone_fails_every_later_flush_and_the_close)
{
    for (int variant = 0; variant < 4; variant++)
        expect_hole_reported(variant & 1, variant & 2);
}

TEST(a_failed_quiet_receive_fails_a_flush_until_its_event_is_read)
{
    struct pair pair;
    char small[4];
    pair_connect(&pair);
    OK(vb_recv(pair.server.ep, small, sizeof small, NULL, QUIET));
    send_tagged(pair.client.ep, 50, 1);
    FAILS(vb_flush(pair.server.ep, NULL), VB_ERANGE);
    AWAIT_STATUS(&pair.server, VB_EV_DONE, VB_ERANGE);
    OK(vb_flush(pair.server.ep, NULL));
    recv_tagged(pair.server.ep, 50, 1);
    pair_close(&pair);
}

TEST(a_flush_waits_for_earlier_quiet_receives_and_holds_up_no_later_send)
{
    struct pair pair;
    char reply[8] = "", later[8] = "";
    pair_connect(&pair);
    OK(vb_recv(pair.client.ep, reply, sizeof reply, NULL, QUIET));
    OK(vb_flush(pair.client.ep, ASYNC));
    OK(vb_flush(pair.client.ep, ASYNC));
    OK(vb_recv(pair.client.ep, later, sizeof later, NULL, QUIET));
    expect_no_event(&pair.client);
    send_tagged(pair.client.ep, 20, 1);
    recv_tagged(pair.server.ep, 20, 1);
    OK(vb_send(pair.server.ep, "reply", 6, NULL));
    AWAIT(&pair.client, VB_EV_DONE);
    AWAIT(&pair.client, VB_EV_DONE);
    CHECK_CONTAINS(reply, "reply");
    pair_close(&pair);
}

TEST(a_close_that_cancels_a_quiet_receive_cancels_the_flush_behind_it)
{
    struct pair pair;
    char reply[8];
    pair_connect(&pair);
    OK(vb_recv(pair.client.ep, reply, sizeof reply, NULL, QUIET));
    OK(vb_flush(pair.client.ep, ASYNC));
    expect_no_event(&pair.client);
    OK(vb_ep_close(pair.client.ep, NULL));
    AWAIT_STATUS(&pair.client, VB_EV_DONE, VB_ECANCELED);
    AWAIT_STATUS(&pair.client, VB_EV_DONE, VB_ECANCELED);
    pair_close(&pair);
}

enum {
    LATE_ROUNDS = 40,
    LATE_SENDS = 5
};

ROLE(end_that_leaves_at_the_end_of_the_stream)
{
    struct end end = {0};
    uint64_t port = peer_recv(parent);
    if (port) {
        OK(vb_open(NULL, &end.ctx));
        OK(vb_connect(end.ctx, target_of(peer_host(parent), port), NULL, &end.ep));
    } else {
        end = serve(NULL);
    }
    for (int tag = 0; tag < LATE_SENDS; tag++)
        recv_tagged(end.ep, 3000, tag);
    FAILS(vb_recv(end.ep, NULL, 0, NULL, NULL), VB_ECLOSED);
    OK(vb_close(end.ctx));
}

TEST(a_close_right_after_the_last_sends_succeeds_though_the_peer_leaves_at_once)
{
    for (size_t round = 0; round < scaled(LATE_ROUNDS / 2, LATE_ROUNDS, 400); round++) {
        struct peer *peer = peer_start(end_that_leaves_at_the_end_of_the_stream);
        struct end end = {0};
        if (round % 2) {
            OK(vb_open(NULL, &end.ctx));
            OK(vb_listen(end.ctx, listen_address(0), NULL, &end.listener));
            peer_send(peer, vb_listener_port(end.listener));
            OK(vb_accept(end.listener, NULL, &end.ep));
        } else {
            peer_send(peer, 0);
            end = dial(peer, NULL);
        }
        sleep_ms(5);
        for (int tag = 0; tag < LATE_SENDS; tag++)
            send_tagged(end.ep, 3000, tag);
        OK(vb_close(end.ctx));
        peer_join(peer);
    }
}
