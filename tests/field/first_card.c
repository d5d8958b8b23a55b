/* Each rank exchanges a message with one on the other host, and prints its host and the card. */
#include "harness/check.h"

#include <stdio.h>
#include <stdlib.h>
#include <verbena.h>

int main(void)
{
    char byte = 0;
    vb_ctx *ctx;
    vb_group *group;
    vb_ep *ep;
    const vb_ep_info *info;
    OK(vb_open(NULL, &ctx));
    OK(vb_group_join(ctx, NULL, &group));
    OK(vb_group_ep(group, vb_group_rank(group) ^ 1, &ep)); /* ranks go to the two hosts in turn */
    OK(vb_send(ep, &byte, 1, NULL));
    OK(vb_recv(ep, &byte, 1, NULL, NULL));
    OK(vb_ep_query(ep, &info));
    printf("%s %s\n", getenv("VERBENA_HOST"), info->rails->device);
    OK(vb_barrier(group, NULL));
    OK(vb_close(ctx));
    return 0;
}
