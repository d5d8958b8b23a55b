/* Messages of 8 to 16 bytes have no works, and idle connections leave theirs unconfirmed. */
#include "posts.h"
#include "support/support.h"

#include <errno.h>
#include <stdatomic.h>

enum {
    WARM_UP = 2500, /* more than the deepest ring holds */
    LOST = 12
};

static _Thread_local enum {
    POSTS,
    LOSES,
    REFUSES_ONE
} card;
static _Thread_local unsigned signalled;
static atomic_uint sends;

static int post(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
    if (qp->qp_type == IBV_QPT_UD)
        return real_post_send(qp, wr, bad);
    signalled += wr->opcode == IBV_WR_SEND && wr->send_flags & IBV_SEND_SIGNALED;
    sends += wr->opcode == IBV_WR_SEND;
    if (card != REFUSES_ONE)
        return card == LOSES ? 0 : real_post_send(qp, wr, bad);
    card = POSTS;
    return EIO;
}

/* Most are short, and the others must keep their places among them. */
static size_t length_of(int tag)
{
    return tag % 5 == 1 ? 40 : 8 + tag % 9;
}

ROLE(receiver)
{
    struct end end = serve(NULL);
    int count = (int)peer_recv(parent);
    for (int tag = 0; tag < count; tag++)
        recv_tagged(end.ep, length_of(tag), tag);
    peer_barrier(parent);
    vb_close(end.ctx);
}

static struct end warm_up(struct peer *server, int received)
{
    post_hook = post;
    struct end end = dial(server, NULL);
    peer_send(server, received);
    for (int tag = 0; tag < WARM_UP; tag++)
        send_tagged(end.ep, length_of(tag), tag);
    OK(vb_flush(end.ep, NULL));
    return end;
}

TEST(short_messages_that_a_failed_path_lost_are_sent_again_in_order)
{
    for (int lost = 1; lost <= LOST; lost += LOST - 1) {
        struct peer *server = peer_start_on("node-b", receiver);
        struct end end = warm_up(server, WARM_UP + lost);
        card = LOSES;
        for (int tag = WARM_UP; tag < WARM_UP + lost; tag++)
            send_tagged(end.ep, length_of(tag), tag);
        card = REFUSES_ONE;
        OK(vb_flush(end.ep, NULL));
        CHECK_EQ(info_of(end.ep)->recoveries, 1);
        peer_barrier(server);
        OK(vb_close(end.ctx));
        peer_join(server);
    }
}

TEST(a_short_message_that_never_arrived_fails_the_close)
{
    struct peer *server = peer_start_on("node-b", receiver);
    struct end end = warm_up(server, WARM_UP);
    card = LOSES;
    send_tagged(end.ep, 8, WARM_UP);
    peer_barrier(server);
    FAILS(vb_recv(end.ep, NULL, 0, NULL, NULL), VB_ECLOSED);
    card = POSTS;
    CHECK(vb_close(end.ctx) < 0);
    peer_join(server);
}

/* Gives the client's end of a further connection of @ctx, whose server has only @transport. */
static vb_ep *connect_by(const char *transport, vb_ctx *ctx, struct pair *pair)
{
    vb_ep *ep;
    pair_listen(pair, (struct pair_options){.context = VB_OPTIONS(.transports = transport)});
    OK(vb_connect(ctx, pair->target, NULL, &ep));
    OK(vb_accept(pair->server.listener, NULL, &pair->server.ep));
    return ep;
}

TEST(doorbell_is_rung_by_a_send_on_another_transport)
{
    static const char *const transports[] = {"rdma", "shm", "tcp"};
    const vb_op *const styles[] = {NULL, ASYNC, VB_OP(.flags = VB_ASYNC | VB_QUIET),
                                   VB_OP(.flags = VB_TAGGED)};
    struct pair pairs[3];
    vb_ep *eps[3];
    vb_ctx *ctx;
    uint8_t bytes[40] = {0};
    post_hook = post;
    OK(vb_open(VB_OPTIONS(.transports = "shm,rdma,tcp"), &ctx));
    for (int i = 0; i < 3; i++)
        eps[i] = connect_by(transports[i], ctx, &pairs[i]);
    /* Enough for the thread to be favoured, and for the rings of short frames to open. */
    for (int round = 0; round < 800; round++) {
        int other = 1 + round % 2;
        size_t len = round / 2 % 2 ? sizeof bytes : 8;
        const vb_op *style = styles[round / 4 % 4];
        unsigned before = sends;
        OK(vb_send(eps[0], bytes, 8, VB_OP(.flags = VB_ASYNC | VB_QUIET | VB_MORE)));
        OK(vb_send(eps[other], bytes, len, style));
        CHECK(sends != before);
        OK(vb_recv(pairs[0].server.ep, bytes, sizeof bytes, NULL, NULL));
        OK(vb_recv(pairs[other].server.ep, bytes, sizeof bytes, NULL,
                   style == styles[3] ? style : NULL));
        OK(vb_flush(eps[0], NULL));
    }
    OK(vb_close(ctx));
    for (int i = 0; i < 3; i++) {
        vb_close(pairs[i].client.ctx);
        vb_close(pairs[i].server.ctx);
    }
}

TEST(rings_of_many_connections_take_bounded_memory)
{
    enum {
        CONNECTIONS = 200,
        MESSAGES = 40
    };
    struct pair pair;
    vb_ep *eps[CONNECTIONS], *accepted[CONNECTIONS];
    pair_listen(&pair, (struct pair_options){.context = VB_OPTIONS(.transports = "tcp")});
    for (int i = 0; i < CONNECTIONS; i++) {
        OK(vb_connect(pair.client.ctx, pair.target, NULL, &eps[i]));
        OK(vb_accept(pair.server.listener, NULL, &accepted[i]));
    }
    int64_t before = heap_bytes();
    for (int i = 0; i < CONNECTIONS; i++) {
        for (int tag = 0; tag < MESSAGES; tag++)
            send_tagged(eps[i], 8, tag);
        for (int tag = 0; tag < MESSAGES; tag++)
            recv_tagged(accepted[i], 8, tag);
        OK(vb_flush(eps[i], NULL));
    }
    CHECK_RANGE(heap_bytes() - before, INT64_MIN, 4 << 20);
    OK(vb_close(pair.client.ctx));
    vb_close(pair.server.ctx);
}

static unsigned signalled_of(struct pair *pair, int messages)
{
    signalled = 0;
    for (int tag = 0; tag < messages; tag++) {
        send_tagged(pair->client.ep, 8, tag);
        recv_tagged(pair->server.ep, 8, tag);
    }
    return signalled;
}

TEST(idle_connections_do_not_make_a_busy_one_signal_every_send)
{
    enum {
        SAMPLE = 1000
    };
    struct pair pair;
    post_hook = post;
    pair_connect(&pair);
    /* Until a lone send is signalled, which shows that they have used up the room. */
    for (bool is_short_of_room = false; !is_short_of_room;) {
        vb_ep *idle, *accepted;
        OK(vb_connect(pair.client.ctx, pair.target, NULL, &idle));
        OK(vb_accept(pair.server.listener, NULL, &accepted));
        signalled = 0;
        for (int tag = 0; tag < 7; tag++)
            send_tagged(idle, 8, tag);
        is_short_of_room = signalled;
    }
    signalled_of(&pair, 5 * SAMPLE);
    CHECK_RANGE(signalled_of(&pair, SAMPLE), 1, SAMPLE / 4);
    vb_ep_close(pair.client.ep, VB_OP(.flags = VB_ABORT));
    vb_close(pair.client.ctx);
    vb_close(pair.server.ctx);
}
