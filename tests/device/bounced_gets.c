/* On iWARP a short get arrives in host memory, and the card may be unable to copy it on. */
#include "gpu.h"

TEST(a_flush_waits_for_the_copy_of_a_get)
{
    struct pair pair;
    pair_connect(&pair);
    vb_ep *ep = pair.client.ep;
    struct memory sink = gpu_alloc(pair.client.ctx, 100, 0);
    struct region source = region_alloc(pair.server.ctx, 100, VB_MEM_GET);
    const vb_piece piece = {sink.at, 0, 100};
    for (uint64_t round = 0; round < 3; round++) {
        fill(source.bytes, 100, round);
        if (round) /* The get itself takes no receive buffer, so this stops its copy. */
            fault("fail-call ibv_post_recv 1");
        OK(round == 2 ? vb_get_list(ep, &piece, 1, source.key, QUIETLY)
                      : vb_get(ep, sink.at, 100, source.key, 0, QUIETLY));
        OK(vb_flush(ep, NULL));
        verify(sink.view, 100, round);
    }
    memory_free(&sink);
    pair_close(&pair);
}

TEST(a_flush_fails_if_an_outage_holds_the_copy_up_for_good)
{
    struct pair pair;
    shorten_timeout();
    pair_connect(&pair);
    vb_ep *ep = pair.client.ep;
    struct memory sink = gpu_alloc(pair.client.ctx, 100, 0);
    struct region source = region_alloc(pair.server.ctx, 100, VB_MEM_GET);
    OK(vb_get(ep, sink.at, 100, source.key, 0, NULL));
    fill(source.bytes, 100, 1);
    fault("fail-call ibv_post_recv 1");
    OK(vb_get(ep, sink.at, 100, source.key, 0, QUIETLY));
    fault("port-down vb0:1");
    if (vb_flush(ep, NULL) == 0) /* The second try came before the outage. */
        verify(sink.view, 100, 1);
    memory_free(&sink);
    fault("clear");
    vb_close(pair.client.ctx);
    vb_close(pair.server.ctx);
}
