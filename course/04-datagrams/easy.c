/* Rank 0 sends to every other rank, whether or not that is receiving yet. */
#include "../helloib.h"

#include <verbena.h>

int main(void)
{
    vb_ctx *ctx;
    vb_group *group;
    vb_ep *peer;
    const vb_ep_info *info;
    char text[64];

    MUST(vb_open(NULL, &ctx));
    MUST(vb_group_join(ctx, NULL, &group));
    if (vb_group_rank(group) == 0) {
        for (int rank = 1; rank < vb_group_size(group); rank++) {
            MUST(vb_group_ep(group, rank, &peer));
            MUST(vb_send(peer, "postcard", 9, NULL));
        }
    } else {
        MUST(vb_group_ep(group, 0, &peer));
        MUST(vb_recv(peer, text, sizeof text, NULL, NULL));
        MUST(vb_ep_query(peer, &info));
        printf("rank %d got: %s (connected by %s)\n", vb_group_rank(group), text, info->method);
    }
    MUST(vb_close(ctx));
}
