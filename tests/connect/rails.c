/* Usage: connect_rails TARGET COUNT. Print the cards of the rails to a `verbena ping` listener. */
#include "harness/check.h"

#include <stdio.h>
#include <stdlib.h>
#include <verbena.h>

enum {
    SPARE_ECHOES = 20 /* in which a rail too many would show */
};

static const vb_ep_info *echo(vb_ep *ep, int *rails)
{
    char reply[5];
    const vb_ep_info *info;
    OK(vb_send(ep, "ping", sizeof reply, NULL));
    OK(vb_recv(ep, reply, sizeof reply, NULL, NULL));
    CHECK_MEM(reply, "ping", sizeof reply);
    OK(vb_ep_query(ep, &info));
    *rails = 0;
    for (const vb_rail *rail = info->rails; rail; rail = rail->next)
        ++*rails;
    return info;
}

int main(int argc, char **argv)
{
    vb_ctx *ctx;
    vb_ep *ep;
    const vb_ep_info *info = NULL;
    CHECK_EQ(argc, 3);
    OK(vb_open(NULL, &ctx));
    OK(vb_connect(ctx, argv[1], NULL, &ep));
    for (int rails, spare = SPARE_ECHOES; spare; spare -= rails >= strtol(argv[2], NULL, 10)) {
        OK(vb_poll(ctx, &(vb_event){0}, 1, 1));
        info = echo(ep, &rails);
    }
    for (const vb_rail *rail = info->rails; rail; rail = rail->next)
        printf("%s%c", rail->device, rail->next ? ' ' : '\n');
    OK(vb_close(ctx));
    return 0;
}
