/* Every rank joins a group, and rank 0 sends once. */
#include "../helloib.h"

#include <verbena.h>

int main(void)
{
    vb_ctx *ctx;
    vb_group *job;
    vb_ep *group;
    char text[32];

    MUST(vb_open(NULL, &ctx));
    MUST(vb_group_join(ctx, NULL, &job));
    MUST(vb_multicast_join(ctx, "239.1.2.3", VB_MULTICAST_OPTIONS(.hear = VB_HEAR_OTHERS), &group));
    MUST(vb_barrier(job, NULL));
    if (vb_group_rank(job) == 0) {
        usleep(200000); /* Real switches may lag behind the join. */
        MUST(vb_send(group, "lunch", 6, NULL));
    }
    MUST(vb_barrier(job, NULL));
    bool heard = vb_recv(group, text, sizeof text, NULL, VB_OP(.timeout_ms = 300)) == 0;
    printf("rank %d heard: %s\n", vb_group_rank(job), heard ? text : "nothing");
    MUST(vb_close(ctx));
}
