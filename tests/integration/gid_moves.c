/* A RoCE address that changes its place in the GID table. This runs on the roce preset. */
#include "support/support.h"

TEST(an_address_that_returns_at_another_gid_index_is_found_again)
{
    struct pair pair;
    void *bytes = filled(100, 1);
    pair_connect(&pair);
    expect_working(&pair);
    unsigned index = info_of(pair.client.ep)->rails->gid_index;
    fault("port-down vb0:1");
    fault("gid-move vb0:1");
    OK(vb_send(pair.client.ep, bytes, 100, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    fault("port-up vb0:1");
    verify(AWAIT(&pair.server, VB_EV_MESSAGE).data, 100, 1);
    CHECK(info_of(pair.client.ep)->rails->gid_index != index);
    OK(vb_connect(pair.client.ctx, pair.target, NULL, &pair.client.ep));
    OK(vb_accept(pair.server.listener, NULL, &pair.server.ep));
    expect_working(&pair);
    pair_close(&pair);
    free(bytes);
}

TEST(a_multicast_member_sends_from_the_new_gid_index)
{
    vb_ctx *ctx;
    vb_ep *ep;
    vb_event event;
    const vb_multicast_info *info;
    OK(vb_open(NULL, &ctx));
    OK(vb_multicast_join(ctx, "239.1.1.1", NULL, &ep));
    fault("port-down vb0:1");
    fault("gid-move vb0:1");
    fault("port-up vb0:1");
    bool is_self = false;
    for (int tries = 0; !is_self && tries < 1000; tries++) {
        sleep_ms(20);
        OK(vb_send(ep, "x", 1, NULL));
        while (vb_poll(ctx, &event, 1, 0) == 1)
            is_self = event.kind == VB_EV_MESSAGE && event.source->is_self;
    }
    CHECK(is_self);
    OK(vb_multicast_query(ep, &info));
    CHECK(info->rejoins > 0);
    OK(vb_close(ctx));
}
