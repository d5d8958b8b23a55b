/* What VB_MORE has held back on one transport starts with a call on another. */
#include "support/support.h"

#include "api/endpoint.h"
#include "protocol/background.h"

/* Gives a further endpoint of @ctx, whose peer has only @transport. */
static vb_ep *connect_by(const char *transport, vb_ctx *ctx, struct pair *pair)
{
    vb_ep *ep;
    pair_listen(pair, (struct pair_options){.context = VB_OPTIONS(.transports = transport)});
    OK(vb_close(pair->client.ctx));
    OK(vb_connect(ctx, pair->target, NULL, &ep));
    OK(vb_accept(pair->server.listener, NULL, &pair->server.ep));
    CHECK(strcmp(info_of(ep)->transport, transport) == 0);
    return ep;
}

TEST(a_put_of_a_word_starts_a_message_that_tcp_has_held_back)
{
    enum {
        ROUNDS = 300 /* enough for the thread to be favoured */
    };
    const vb_op *const styles[] = {NULL, ASYNC, VB_OP(.flags = VB_ASYNC | VB_QUIET)};
    struct pair rdma, tcp;
    vb_ctx *ctx;
    OK(vb_open(VB_OPTIONS(.transports = "rdma,tcp"), &ctx));
    vb_ep *putter = connect_by("rdma", ctx, &rdma), *sender = connect_by("tcp", ctx, &tcp);
    struct region remote = region_alloc(rdma.server.ctx, sizeof(uint64_t), VB_MEM_PUT);
    OK(vb_flush(putter, NULL));
    OK(vb_flush(sender, NULL));
    vbi_background_stop(&ctx->worker); /* It would ring too, a while later. */
    for (uint64_t round = 0, word; round < ROUNDS; round++) {
        const vb_op *style = styles[round % COUNT(styles)];
        OK(vb_put(putter, &round, sizeof round, remote.key, 0, NULL));
        OK(vb_send(sender, &round, sizeof round, VB_OP(.flags = VB_ASYNC | VB_QUIET | VB_MORE)));
        OK(vb_put(putter, &round, sizeof round, remote.key, 0, style));
        CHECK(!ctx->worker.owes_doorbell); /* Its arrival would not tell, since tcp has a timer. */
        OK(vb_recv(tcp.server.ep, &word, sizeof word, NULL, NULL));
        CHECK_EQ(word, round);
        OK(vb_flush(sender, NULL));
    }
    ctx->worker.background.must_stop = false;
    OK(vbi_background_start(&ctx->worker));
    OK(vb_close(ctx));
    OK(vb_close(rdma.server.ctx));
    OK(vb_close(tcp.server.ctx));
}
