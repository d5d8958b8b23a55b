/* What recovery repeats on another card, and what it must not. These run on node-a. */
#include "harness/harness.h"

#include <signal.h>

static void fail_main_port(vb_ep *ep, const char *host)
{
    const vb_rail *rail = info_of(ep)->rails;
    fault("port-down %s/%s:%u", host, rail->device, rail->port);
}

ROLE(owner_that_clears_its_flag)
{
    struct end end = serve(NULL);
    struct region region = region_alloc(end.ctx, MIB, VB_MEM_PUT);
    send_key(end.ep, region.mem);
    size_t len = hear(director);
    for (const volatile uint8_t *last = region.bytes + len - 1; !*last;)
        sleep_ms(1);
    memset(region.bytes, 0, len);
    tell(director, 0);
    recv_tagged(end.ep, 1, 1);
    for (size_t i = 0; i < len; i++)
        CHECK_EQ(region.bytes[i], 0);
    OK(vb_close(end.ctx));
}

TEST(a_put_that_has_landed_is_not_repeated_over_newer_data)
{
    static const size_t lens[] = {8, 3000, 20000};
    for (size_t i = 0; i < 2 * COUNT(lens); i++) {
        uint8_t key[VB_KEY_MAX];
        size_t len = lens[i / 2];
        struct peer *owner = peer_start_on("node-b", owner_that_clears_its_flag);
        struct end end = dial(owner, NULL);
        struct region local = region_alloc(end.ctx, len, 0);
        recv_key(end.ep, key);
        tell(owner, len);
        memset(local.bytes, 1, len);
        OK(vb_put(end.ep, local.bytes, len, key, 0,
                  VB_OP(.flags = VB_ASYNC | VB_QUIET, .mem = i % 2 ? local.mem : NULL)));
        hear(owner);
        fail_main_port(end.ep, "node-a");
        send_tagged(end.ep, 1, 1);
        FAILS(vb_recv(end.ep, NULL, 0, NULL, NULL), VB_ECLOSED);
        CHECK(info_of(end.ep)->recoveries > 0);
        OK(vb_close(end.ctx));
        peer_join(owner);
        fault("clear");
    }
}

ROLE(owner_of_data)
{
    struct end end = serve(NULL);
    struct region region = region_alloc(end.ctx, MIB, VB_MEM_GET);
    fill(region.bytes, MIB, 1);
    send_key(end.ep, region.mem);
    OK(vb_send(end.ep, region.bytes, MIB, VB_OP(.mem = region.mem)));
    FAILS(vb_recv(end.ep, NULL, 0, NULL, NULL), VB_ECLOSED);
    OK(vb_close(end.ctx));
}

TEST(gets_and_a_large_receive_finish_on_the_card_that_is_left)
{
    uint8_t key[VB_KEY_MAX];
    struct peer *owner = peer_start_on("node-b", owner_of_data);
    struct end end = dial(owner, NULL);
    struct region local = region_alloc(end.ctx, 2 * MIB, 0);
    uint8_t *unregistered = allocate(MIB);
    const vb_op *op = VB_OP(.flags = VB_ASYNC, .mem = local.mem);
    recv_key(end.ep, key);
    AWAIT(&end, VB_EV_LARGE);
    peer_suspend(owner); /* Or it would tell of its port before the reads are posted. */
    fail_main_port(end.ep, "node-b");
    OK(vb_recv(end.ep, local.bytes, MIB, NULL, op));
    OK(vb_get(end.ep, local.bytes + MIB, MIB, key, 0, op));
    OK(vb_get(end.ep, unregistered, MIB, key, 0, ASYNC));
    peer_signal(owner, SIGCONT);
    for (int i = 0; i < 3; i++)
        AWAIT(&end, VB_EV_DONE);
    verify(local.bytes, MIB, 1);
    verify(local.bytes + MIB, MIB, 1);
    verify(unregistered, MIB, 1);
    CHECK(info_of(end.ep)->recoveries > 0);
    OK(vb_close(end.ctx));
    peer_join(owner);
    fault("clear");
    free(unregistered);
}
