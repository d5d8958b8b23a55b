/* Rank 0 sleeps in poll(), on one descriptor for every kind of event. */
#include "../helloib.h"

#include <poll.h>
#include <verbena.h>

int main(void)
{
    vb_ctx *ctx;
    vb_group *group;
    vb_ep *peer;
    vb_event event;

    MUST(vb_open(NULL, &ctx));
    MUST(vb_group_join(ctx, NULL, &group));
    int me = vb_group_rank(group);
    MUST(vb_group_ep(group, 1 - me, &peer));
    for (int i = 1; me == 1 && i <= 3; i++)
        MUST(vb_send(peer, (char[30]){0}, 10 * i, NULL));
    for (int messages = 0, count; me == 0 && messages < 3;) {
        MUST(count = vb_poll(ctx, &event, 1, VB_ARM));
        if (count == 0)
            poll(&(struct pollfd){vb_fd(ctx), POLLIN, 0}, 1, -1);
        else if (event.kind == VB_EV_MESSAGE)
            printf("message %d: %d bytes\n", ++messages, (int)event.len);
        else if (event.kind == VB_EV_ENDED)
            die("the peer", vb_strerror(event.status));
    }
    MUST(vb_close(ctx));
}
