/* What recovery repeats on another card, and what it must not. These run on node-a. */
#include "posts.h"
#include "support/support.h"

#include <signal.h>
#include <stdlib.h>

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
    size_t len = peer_recv(parent);
    for (const volatile uint8_t *byte = region.bytes; byte < region.bytes + len; byte++)
        while (!*byte)
            sleep_ms(1);
    memset(region.bytes, 0, len);
    peer_send(parent, 0);
    recv_tagged(end.ep, 1, 1);
    for (size_t i = 0; i < len; i++)
        CHECK_EQ(region.bytes[i], 0);
    OK(vb_close(end.ctx));
}

TEST(a_put_that_has_arrived_is_not_repeated_over_newer_data)
{
    static const size_t lens[] = {8, 3000, 20000};
    for (size_t i = 0; i < 2 * COUNT(lens); i++) {
        uint8_t key[VB_KEY_MAX];
        size_t len = lens[i / 2];
        struct peer *owner = peer_start_on("node-b", owner_that_clears_its_flag);
        struct end end = dial(owner, NULL);
        struct region local = region_alloc(end.ctx, len, 0);
        recv_key(end.ep, key);
        peer_send(owner, len);
        memset(local.bytes, 1, len);
        OK(vb_put(end.ep, local.bytes, len, key, 0,
                  VB_OP(.flags = VB_ASYNC | VB_QUIET, .mem = i % 2 ? local.mem : NULL)));
        peer_recv(owner);
        /*
         * A put is repeated if its ACK is lost with the port. On iWARP a read stands for the ACK,
         * and --strict holds that back for a second if nobody polls.
         */
        if (getenv("TEST_STANDING_FAULT"))
            sleep_ms(cards_can(VB_CAN_UD) ? 600 : 2600);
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
    peer_suspend(owner); /* Or it would report its port down before the reads are posted. */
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

static struct region sink;
static unsigned reads_without_rights;

/* On iWARP the target of an RDMA READ needs remote write access, which this region lacks. */
static int note_reads(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad)
{
    for (const struct ibv_send_wr *wr = first; wr; wr = wr->next)
        if (qp->context->device->transport_type == IBV_TRANSPORT_IWARP &&
            wr->opcode == IBV_WR_RDMA_READ && wr->num_sge &&
            wr->sg_list->addr == (uintptr_t)sink.bytes)
            reads_without_rights++;
    return real_post_send(qp, first, bad);
}

TEST(a_get_that_waited_for_room_suits_the_card_that_is_left)
{
    uint8_t key[VB_KEY_MAX];
    post_hook = note_reads;
    struct peer *owner = peer_start_on("node-b", owner_of_data);
    struct end end = dial(owner, NULL);
    sink = region_alloc(end.ctx, MIB, 0);
    recv_key(end.ep, key);
    OK(vb_recv(end.ep, sink.bytes, MIB, NULL, NULL));
    peer_suspend(owner);
    fail_main_port(end.ep, "node-b");
    for (int i = 0; i < 300; i++)
        OK(vb_get(end.ep, sink.bytes, KIB, key, 0,
                  VB_OP(.flags = VB_ASYNC | VB_QUIET | VB_MORE, .mem = sink.mem)));
    peer_signal(owner, SIGCONT);
    OK(vb_flush(end.ep, NULL));
    verify(sink.bytes, MIB, 1);
    CHECK_EQ(reads_without_rights, 0);
    OK(vb_close(end.ctx));
    peer_join(owner);
    fault("clear");
}
