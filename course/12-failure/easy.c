/* Rank 1 vanishes, and rank 0 is told although it only waits. */
#include "../helloib.h"

#include <verbena.h>

int main(void)
{
    vb_ctx *ctx;
    vb_group *group;
    vb_ep *peer;

    MUST(vb_open(VB_OPTIONS(.timeout_ms = 3000), &ctx));
    MUST(vb_group_join(ctx, NULL, &group));
    MUST(vb_group_ep(group, 1 - vb_group_rank(group), &peer));
    if (vb_group_rank(group) == 1) {
        MUST(vb_recv(peer, NULL, 0, NULL, NULL));
        _exit(0); /* without closing, as in a crash */
    }
    int status = vb_send(peer, NULL, 0, NULL);
    if (status == 0)
        status = vb_recv(peer, NULL, 0, NULL, NULL);
    printf("%s\n", status == VB_EPEER ? "rank 1 is gone" : vb_strerror(status));
    vb_close(ctx);
}
