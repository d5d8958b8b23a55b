/* Peers that are killed, suspended, restarted or only busy. */
#include "support/lost_peer.h"
#include "support/support.h"

#include <signal.h>

TEST(a_killed_peer_on_this_host_is_named)
{
    expect_loss_noticed(NULL, &killed);
}

TEST(a_suspended_peer_on_this_host_is_named)
{
    expect_loss_noticed(NULL, &suspended);
}

ROLE(client_that_stops_after_one_message)
{
    struct end end;
    OK(vb_open(NULL, &end.ctx));
    OK(vb_connect(end.ctx, target_of(peer_host(parent), peer_recv(parent)), NULL, &end.ep));
    send_tagged(end.ep, 10, 1);
    OK(vb_flush(end.ep, NULL));
    peer_barrier(parent);
    FAILS(vb_recv(end.ep, NULL, 0, NULL, NULL), VB_EPEER);
    vb_close(end.ctx);
}

static struct peer *accept_client(struct pair *pair)
{
    pair_listen(pair, (struct pair_options){0});
    struct peer *client = peer_start(client_that_stops_after_one_message);
    peer_send(client, vb_listener_port(pair->server.listener));
    OK(vb_accept(pair->server.listener, NULL, &pair->server.ep));
    peer_barrier(client);
    return client;
}

TEST(a_server_reads_a_killed_clients_last_message_and_then_gets_an_error)
{
    struct pair pair;
    shorten_timeout();
    peer_kill(accept_client(&pair));
    recv_tagged(pair.server.ep, 10, 1);
    FAILS(vb_recv(pair.server.ep, NULL, 0, NULL, NULL), VB_EPEER);
    CHECK_CONTAINS(vb_error(), info_of(pair.server.ep)->peer);
    pair_close(&pair);
}

TEST(a_suspended_client_that_was_given_up_learns_so_when_it_resumes)
{
    struct pair pair;
    shorten_timeout();
    struct peer *client = accept_client(&pair);
    peer_suspend(client);
    recv_tagged(pair.server.ep, 10, 1);
    FAILS(vb_recv(pair.server.ep, NULL, 0, NULL, NULL), VB_EPEER);
    peer_signal(client, SIGCONT);
    peer_join(client);
    pair_close(&pair);
}

ROLE(owner_that_frees_its_region)
{
    struct end end = serve(NULL);
    vb_mem *mem = region_alloc(end.ctx, 8, VB_MEM_GET).mem;
    send_key(end.ep, mem);
    peer_recv(parent);
    OK(vb_mem_free(mem));
    peer_send(parent, 0);
    peer_recv(parent);
}

/* The owner has freed its region, and makes no further call. */
static struct peer *get_stale_key(struct end *end, uint8_t key[VB_KEY_MAX])
{
    struct peer *owner = peer_start(owner_that_frees_its_region);
    *end = dial(owner, NULL);
    recv_key(end->ep, key);
    peer_barrier(owner);
    return owner;
}

/* The kernel frees a killed process's regions and queue pairs in turn. This stops in between. */
TEST(a_peer_whose_regions_go_before_its_queue_pairs_is_reported_lost)
{
    struct end end;
    uint8_t key[VB_KEY_MAX], byte;
    shorten_timeout();
    struct peer *owner = get_stale_key(&end, key);
    peer_suspend(owner);
    FAILS(vb_get(end.ep, &byte, 1, key, 0, NULL), VB_EPEER);
    peer_kill(owner);
    vb_close(end.ctx);
}

TEST(a_stale_key_is_reported_though_its_owner_makes_no_call)
{
    struct end end;
    uint8_t key[VB_KEY_MAX], byte;
    struct peer *owner = get_stale_key(&end, key);
    FAILS(vb_get(end.ep, &byte, 1, key, 0, NULL), VB_EACCESS);
    CHECK_STR(vb_error_id(), "stale-key");
    peer_kill(owner);
    vb_close(end.ctx);
}

ROLE(server_on_a_given_port)
{
    struct end end;
    OK(vb_open(NULL, &end.ctx));
    OK(vb_listen(end.ctx, listen_address(peer_recv(parent)), NULL, &end.listener));
    peer_send(parent, vb_listener_port(end.listener));
    OK(vb_accept(end.listener, NULL, &end.ep));
    FAILS(echo(end.ep), VB_ECLOSED);
    OK(vb_close(end.ctx));
}

static struct peer *start_server(unsigned *port)
{
    struct peer *server = peer_start(server_on_a_given_port);
    peer_send(server, *port);
    *port = peer_recv(server);
    return server;
}

TEST(when_a_server_restarts_the_old_endpoint_fails_and_a_new_connect_works)
{
    vb_ctx *ctx;
    vb_ep *old, *fresh;
    unsigned port = 0;
    shorten_timeout();
    struct peer *server = start_server(&port);
    OK(vb_open(NULL, &ctx));
    OK(vb_connect(ctx, target_of(peer_host(server), port), NULL, &old));
    expect_echo(old, 10, 1);
    peer_kill(server);
    server = start_server(&port);
    int rc = vb_send(old, "stale", 5, NULL);
    FAILS(rc ? rc : vb_recv(old, NULL, 0, NULL, NULL), VB_EPEER);
    vb_ep_close(old, NULL);
    OK(vb_connect(ctx, target_of(peer_host(server), port), NULL, &fresh));
    expect_echo(fresh, 10, 2);
    OK(vb_close(ctx));
    peer_join(server);
}

TEST(a_connect_to_a_suspended_server_ends_at_its_deadline_and_works_once_it_resumes)
{
    vb_ctx *ctx;
    vb_ep *ep;
    unsigned port = 0;
    struct peer *server = start_server(&port);
    OK(vb_open(NULL, &ctx));
    peer_suspend(server);
    int64_t start = now_ms();
    FAILS(
        vb_connect(ctx, target_of(peer_host(server), port), VB_EP_OPTIONS(.timeout_ms = 300), &ep),
        VB_ETIMEDOUT);
    CHECK_RANGE(now_ms() - start, 300, 300 + LATENESS_MS);
    peer_signal(server, SIGCONT);
    OK(vb_connect(ctx, target_of(peer_host(server), port), NULL, &ep));
    expect_echo(ep, 10, 1);
    OK(vb_close(ctx));
    peer_join(server);
}

ROLE(client_that_waits_for_the_end)
{
    struct end end;
    OK(vb_open(NULL, &end.ctx));
    OK(vb_connect(end.ctx, target_of(own_host(), peer_recv(parent)), NULL, &end.ep));
    expect_echo(end.ep, 10, 1);
    peer_send(parent, 0);
    FAILS(vb_recv(end.ep, NULL, 0, NULL, NULL), VB_EPEER);
    peer_barrier(parent);
    vb_close(end.ctx);
}

TEST(a_stop_of_both_ends_fails_neither_and_repeated_stops_hide_no_death)
{
    unsigned port = 0;
    int timeout_ms = shorten_timeout();
    struct peer *server = start_server(&port), *client = peer_start(client_that_waits_for_the_end);
    peer_send(client, port);
    peer_recv(client);
    peer_suspend(client);
    peer_suspend(server);
    sleep_ms(3 * timeout_ms / 2);
    peer_signal(server, SIGCONT);
    peer_signal(client, SIGCONT);
    sleep_ms(timeout_ms / 2);
    CHECK(!peer_has_sent(client));

    for (peer_suspend(server); !peer_has_sent(client); sleep_ms(timeout_ms / 3)) {
        peer_suspend(client);
        sleep_ms(timeout_ms / 2);
        peer_signal(client, SIGCONT);
    }
    peer_barrier(client);
    peer_join(client);
    peer_kill(server);
}

enum {
    BACKLOG_BYTES = 3000,
    BACKLOG_COUNT = 400 /* more than a peer takes unread */
};

ROLE(busy_server)
{
    struct end end = serve(NULL);
    sleep_ms((int)peer_recv(parent));
    for (int tag = 0; tag < BACKLOG_COUNT; tag++)
        recv_tagged(end.ep, BACKLOG_BYTES, tag);
    vb_ep *idle;
    OK(vb_accept(end.listener, NULL, &idle));
    FAILS(echo(idle), VB_ECLOSED);
    OK(vb_close(end.ctx));
}

TEST(a_peer_that_makes_no_call_for_several_timeouts_is_not_declared_dead)
{
    int timeout_ms = shorten_timeout();
    struct peer *server = peer_start(busy_server);
    struct end end = dial(server, NULL);
    vb_ep *idle;
    peer_send(server, 5 * timeout_ms / 2);
    OK(vb_connect(end.ctx, info_of(end.ep)->peer, NULL, &idle));
    for (int tag = 0; tag < BACKLOG_COUNT; tag++)
        send_tagged(end.ep, BACKLOG_BYTES, tag);
    expect_echo(idle, 10, 1);
    OK(vb_close(end.ctx));
    peer_join(server);
}
