/* Each verb fails in turn while a card connects to itself and makes its first copy. */
#include "gpu.h"

enum {
    VERBS_MAX = 40
};

TEST(a_failing_verb_loses_no_message)
{
    unsigned refusals = 0;
    for (unsigned verb = 1; verb <= VERBS_MAX; verb++) {
        struct pair pair;
        pair_connect(&pair);
        struct memory sink = gpu_alloc(pair.server.ctx, 100, 0);
        send_tagged(pair.client.ep, 100, verb);
        OK(vb_flush(pair.client.ep, NULL));
        fault("fail-call any %u", verb);
        for (int rc; (rc = vb_recv(pair.server.ep, sink.at, 100, NULL, NULL)) < 0; refusals++) {
            CHECK(rc == VB_ENOTSUP || rc == VB_ELIMIT);
            sleep_ms(1);
        }
        fault("clear");
        verify(sink.view, 100, verb);
        memory_free(&sink);
        pair_close(&pair);
    }
    CHECK(refusals);
}
