#include "layout.h"

TEST(a_million_pieces_have_one_outcome)
{
    const size_t bytes = (size_t)1000 * 1000 * 3;
    struct pair pair;
    pair_connect(&pair);
    struct region local = region_alloc(pair.client.ctx, bytes, 0);
    struct region remote = region_alloc(pair.server.ctx, bytes, MEM_ALL);
    struct layout layout = shuffled(local.bytes, bytes, 3, 3);
    for (int is_registered = 0; is_registered < 2; is_registered++) {
        const vb_op *op = VB_OP(.flags = VB_ASYNC, .mem = is_registered ? local.mem : NULL);
        allow_seconds(200);
        fill(local.bytes, bytes, is_registered);
        OK(vb_put_list(pair.client.ep, layout.pieces, layout.count, remote.key, op));
        AWAIT(&pair.client, VB_EV_DONE);
        OK(vb_flush(pair.client.ep, NULL));
        expect_equal(&layout, remote.bytes);
        memset(local.bytes, 0, bytes);
        OK(vb_get_list(pair.client.ep, layout.pieces, layout.count, remote.key, op));
        AWAIT(&pair.client, VB_EV_DONE);
        verify(local.bytes, bytes, is_registered);
    }
    expect_no_event(&pair.client);
    free(layout.pieces);
    pair_close(&pair);
}
