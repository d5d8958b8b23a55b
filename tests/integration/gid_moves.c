/* A RoCE address that changes its place in the GID table. This runs on the roce preset. */
#include "harness/harness.h"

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
