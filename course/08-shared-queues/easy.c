/* Every rank reports to rank 0. The argument chooses the kind of receive queue. */
#include "../helloib.h"

#include <verbena.h>

int main(int argc, char **argv)
{
    vb_ctx *ctx;
    vb_group *group;
    vb_ep *peer;
    const vb_ep_info *info;

    MUST(vb_open(VB_OPTIONS(.queues = argc > 1 ? argv[1] : NULL), &ctx));
    MUST(vb_group_join(ctx, NULL, &group));
    int me = vb_group_rank(group), number;
    if (me != 0) {
        MUST(vb_group_ep(group, 0, &peer));
        MUST(vb_send(peer, &me, sizeof me, NULL));
        vb_recv(peer, NULL, 0, NULL, NULL); /* Stay until rank 0 leaves. */
    }
    for (int rank = 1; me == 0 && rank < vb_group_size(group); rank++) {
        MUST(vb_group_ep(group, rank, &peer));
        MUST(vb_recv(peer, &number, sizeof number, NULL, NULL));
        MUST(vb_ep_query(peer, &info));
        printf("rank %d came in through a queue of kind %c\n", number, info->queues[0]);
    }
    MUST(vb_close(ctx));
}
