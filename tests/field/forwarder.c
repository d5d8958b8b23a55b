/* A server that is known only by a forwarder's port. It runs on near of port-forwarder.yaml. */
#include "support/forwarder.h"
#include "support/support.h"

enum {
    ECHOES = 30
};

/* It gives the key of a region, and then echoes. */
ROLE(hidden_server)
{
    struct end end = serve(NULL);
    send_key(end.ep, region_alloc(end.ctx, 2 * MIB, VB_MEM_GET).mem);
    FAILS(echo(end.ep), VB_ECLOSED);
    OK(vb_close(end.ctx));
}

static struct peer *server, *gateway;
static struct end client;
static uint8_t key[VB_KEY_MAX];

static void connect_through_the_gateway(void)
{
    server = peer_start_on("far", hidden_server);
    gateway = forwarder_start("gateway", "far", peer_recv(server));
    client = dial(gateway, NULL);
    recv_key(client.ep, key);
}

static void finish(void)
{
    OK(vb_close(client.ctx));
    peer_join(server);
    peer_kill(gateway);
    fault("clear");
}

TEST(every_reply_arrives_though_the_first_rail_is_lost_half_way)
{
    connect_through_the_gateway();
    for (int i = 0; i < ECHOES; i++) {
        if (i == ECHOES / 2)
            fault("port-down near/%s:1", info_of(client.ep)->rails->device);
        expect_echo(client.ep, 64, i);
    }
    finish();
}

TEST(the_second_rail_comes_up)
{
    connect_through_the_gateway();
    struct region local = region_alloc(client.ctx, 2 * MIB, 0);
    allow_seconds(20);
    while (!info_of(client.ep)->rails->next)
        OK(vb_get(client.ep, local.bytes, 2 * MIB, key, 0, VB_OP(.mem = local.mem)));
    finish();
}
