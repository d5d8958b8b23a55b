/* How a connection lasts and ends, over the one transport that VERBENA_TRANSPORTS names. */
#include "choice.h"

#include "api/endpoint.h"
#include "connect/lifecycle.h"
#include "connect/tcp.h"
#include "connect/wireup.h"

#include <signal.h>
#include <unistd.h>

enum ending {
    CLOSES,
    ABORTS,
    WAITS
};

static void send_and_end(struct end end)
{
    send_tagged(end.ep, 100, 1);
    OK(vb_flush(end.ep, NULL));
    peer_barrier(parent);
    enum ending ending = peer_recv(parent);
    if (ending == WAITS) { /* until it has been given up */
        CHECK_EQ(vb_recv(end.ep, NULL, 0, NULL, NULL), VB_EPEER);
        vb_close(end.ctx);
        return;
    }
    OK(vb_ep_close(end.ep, VB_OP(.flags = ending == ABORTS ? VB_ABORT : 0)));
    OK(vb_close(end.ctx));
}

ROLE(acceptor)
{
    send_and_end(serve(NULL));
}

ROLE(dialler)
{
    struct end end = {0};
    OK(vb_open(NULL, &end.ctx));
    OK(vb_connect(end.ctx, target_of(own_host(), peer_recv(parent)), NULL, &end.ep));
    send_and_end(end);
}

static struct peer *peer;

/* The peer has sent one message when this returns. */
static struct end meet(bool dials)
{
    struct end end = {0};
    peer = peer_start(dials ? acceptor : dialler);
    if (dials) {
        end = dial(peer, NULL);
    } else {
        OK(vb_open(NULL, &end.ctx));
        OK(vb_listen(end.ctx, listen_address(0), NULL, &end.listener));
        peer_send(peer, vb_listener_port(end.listener));
        OK(vb_accept(end.listener, NULL, &end.ep));
    }
    peer_barrier(peer);
    recv_tagged(end.ep, 100, 1);
    expect_transport(end.ep, tested_transport(), "");
    return end;
}

static void expect_end(struct end end, int code, const char *id, const char *cause)
{
    FAILS(vb_recv(end.ep, NULL, 0, NULL, NULL), code);
    expect_error(id, cause);
    vb_close(end.ctx);
}

TEST(a_peer_that_closes_aborts_or_is_killed_is_noticed_through_its_socket)
{
    for (int dials = 0; dials < 2; dials++) {
        struct end end = meet(dials);
        peer_send(peer, CLOSES);
        expect_end(end, VB_ECLOSED, "closed", "closed the connection");
        peer_join(peer);

        end = meet(dials);
        peer_send(peer, ABORTS);
        expect_end(end, VB_EPEER, "peer-aborted", "abort");
        peer_join(peer);

        end = meet(dials);
        peer_kill(peer);
        expect_end(end, VB_EPEER, "peer-lost", dials ? "has gone: it exited" : "its end closed");
    }
}

TEST(a_suspended_peer_is_lost_and_learns_of_it_when_it_resumes)
{
    shorten_timeout();
    for (int dials = 0; dials < 2; dials++) {
        struct end end = meet(dials);
        peer_send(peer, WAITS);
        peer_suspend(peer);
        expect_end(end, VB_EPEER, "peer-lost", "it stopped answering keep-alives");
        peer_signal(peer, SIGCONT);
        peer_join(peer);
    }
}

TEST(ends_that_make_no_call_for_longer_than_the_timeout_stay_connected)
{
    struct pair pair;
    int timeout_ms = shorten_timeout();
    pair_connect(&pair);
    sleep_ms(3 * timeout_ms / 2);
    expect_working(&pair);
    pair_close(&pair);
}

static void fail_link(struct vbi_session *session)
{
    vbi_session_lose_rail(session, session->main->name);
}

static void break_socket(struct vbi_session *session)
{
    OK(shutdown(session->main->socket->watch.fd, SHUT_RDWR));
}

static void expect_recovery(struct pair *pair, struct end *end,
                            void (*damage)(struct vbi_session *session))
{
    enum {
        MESSAGES = 20
    };
    uint64_t before = info_of(pair->client.ep)->recoveries;
    for (uint64_t i = 0; i < MESSAGES; i++) {
        static uint64_t numbers[MESSAGES];
        numbers[i] = i;
        OK(vb_send(pair->client.ep, &numbers[i], sizeof i, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
        if (i != MESSAGES / 2)
            continue;
        vbi_ctx_lock(end->ctx);
        damage(end->ep->session);
        vbi_ctx_unlock(end->ctx);
    }
    for (uint64_t i = 0; i < MESSAGES; i++)
        CHECK_MEM(AWAIT(&pair->server, VB_EV_MESSAGE).data, &i, sizeof i);
    while (info_of(pair->client.ep)->recoveries == before)
        expect_no_event(&pair->client);
    expect_no_event(&pair->server);
    OK(vb_send(pair->server.ep, "", 0, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    AWAIT(&pair->client, VB_EV_MESSAGE);
}

/* The pair has tcp too, so shm could go elsewhere. */
TEST(a_connection_that_breaks_at_either_end_recovers_on_its_transport)
{
    struct pair pair;
    OK(setenv("VERBENA_TIMEOUT_MS", "10min", 1)); /* A redial may take a share of it. */
    pair_listen_by(&pair, strcmp(tested_transport(), "shm") ? "tcp" : "shm,tcp", "shm,tcp");
    pair_join(&pair);
    for (int round = 0; round < 2; round++) {
        expect_recovery(&pair, &pair.client, fail_link);
        expect_recovery(&pair, &pair.server, fail_link);
        expect_recovery(&pair, &pair.client, break_socket);
        expect_recovery(&pair, &pair.server, break_socket);
        expect_transport(pair.client.ep, tested_transport(), "");
        OK(round ? 0 : vb_listener_close(pair.server.listener));
    }
    pair_close(&pair);
}
