/* tcp to a server of which only one port can be reached, through a forwarder. It runs on plain-a.
 */
#include "choice.h"

#include "support/forwarder.h"

static struct peer *server, *gateway;
static unsigned server_port;
static struct end client;

static void connect_through_the_gateway(void)
{
    fault("partition plain-a plain-b");
    server = start_echo_server("plain-b");
    server_port = peer_recv(server);
    gateway = forwarder_start("gateway", "plain-b", server_port);
    client = dial(gateway, NULL);
    expect_transport(client.ep, "tcp", "");
    expect_echo(client.ep, LARGE_BYTES, 1);
}

static void finish(void)
{
    peer_kill(gateway);
    fault("clear");
}

TEST(the_connection_outlasts_a_restart_of_the_forwarder)
{
    connect_through_the_gateway();
    peer_kill(gateway);
    uint64_t word;
    fill(&word, sizeof word, 2);
    OK(vb_send(client.ep, &word, sizeof word, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    sleep_ms(700); /* A dialler that came directly would have been given up by now. */
    gateway = forwarder_start("gateway", "plain-b", server_port);
    recv_tagged(client.ep, 8, 2);
    expect_echo(client.ep, LARGE_BYTES, 3);
    CHECK(info_of(client.ep)->recoveries);
    OK(vb_close(client.ctx));
    peer_join(server);
    finish();
}

TEST(a_server_that_dies_behind_it_is_lost)
{
    shorten_timeout();
    connect_through_the_gateway();
    peer_kill(server);
    FAILS(vb_recv(client.ep, NULL, 0, NULL, NULL), VB_EPEER);
    CHECK_STR(vb_error_id(), "peer-lost");
    vb_close(client.ctx);
    finish();
}

/* As if a load balancer gave the data's connection to other servers, which hang up. */
TEST(the_dialler_keeps_to_the_one_port_until_it_reaches_its_peer_again)
{
    OK(setenv("TEST_FORWARD_MISSES", "300", 1));
    connect_through_the_gateway();
    OK(vb_close(client.ctx));
    peer_join(server);
    finish();
}
