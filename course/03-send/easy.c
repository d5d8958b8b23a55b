/* Two ranks play ping-pong. */
#include "../helloib.h"

#include <verbena.h>

int main(void)
{
    vb_ctx *ctx;
    vb_group *group;
    vb_ep *peer;
    char text[64];

    MUST(vb_open(NULL, &ctx));
    MUST(vb_group_join(ctx, NULL, &group));
    int me = vb_group_rank(group);
    MUST(vb_group_ep(group, 1 - me, &peer));
    for (int turn = 0; turn < 6; turn++) {
        if (turn % 2 == me) {
            int length = sprintf(text, "%s %d", me ? "pong" : "ping", turn / 2 + 1);
            MUST(vb_send(peer, text, length + 1, NULL));
        } else {
            MUST(vb_recv(peer, text, sizeof text, NULL, NULL));
            printf("rank %d got \"%s\"\n", me, text);
        }
    }
    MUST(vb_close(ctx));
}
