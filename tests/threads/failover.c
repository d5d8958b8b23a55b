/* Recovery with no help from the programs. These tests run on node-a of the cluster topology. */
#include "blocked.h"

ROLE(passive_server)
{
    struct end end = serve(NULL);
    struct region region = region_alloc(end.ctx, MIB, MEM_ALL);
    fill(region.bytes, MIB, 1);
    send_key(end.ep, region.mem);
    peer_barrier(parent);
    OK(vb_close(end.ctx));
}

static struct end lose_first_rail(struct peer *server, uint8_t key[VB_KEY_MAX])
{
    struct end end = dial(server, NULL);
    recv_key(end.ep, key);
    fault("port-down node-a/%s:%u", info_of(end.ep)->rails->device, info_of(end.ep)->rails->port);
    return end;
}

TEST(a_get_from_a_passive_server_outlasts_its_first_rail)
{
    uint8_t key[VB_KEY_MAX];
    struct peer *server = peer_start_on("node-b", passive_server);
    struct end end = lose_first_rail(server, key);
    void *bytes = allocate(MIB);
    OK(vb_get(end.ep, bytes, MIB, key, 0, NULL));
    verify(bytes, MIB, 1);
    CHECK(info_of(end.ep)->recoveries > 0);
    peer_barrier(server);
    peer_join(server);
    OK(vb_close(end.ctx));
    fault("clear");
    free(bytes);
}

TEST(an_async_get_outlasts_its_first_rail_while_both_programs_sleep)
{
    uint8_t key[VB_KEY_MAX];
    struct peer *server = peer_start_on("node-b", passive_server);
    struct end end = lose_first_rail(server, key);
    void *bytes = allocate(MIB), *expected = filled(MIB, 1);
    OK(vb_get(end.ep, bytes, MIB, key, 0, ASYNC));
    sleep_until_equal(bytes, expected, MIB);
    AWAIT(&end, VB_EV_DONE);
    CHECK(info_of(end.ep)->recoveries > 0);
    peer_barrier(server);
    peer_join(server);
    OK(vb_close(end.ctx));
    fault("clear");
    free(bytes);
    free(expected);
}
