/*
 * A rank that makes a few barriers. If one fails it prints the error and still ends with status 0,
 * so that the launcher lets every other rank report too.
 */
#include "harness/check.h"

#include <stdio.h>
#include <verbena.h>

int main(void)
{
    vb_ctx *ctx;
    vb_group *group;
    int rc = 0;
    OK(vb_open(NULL, &ctx));
    OK(vb_group_join(ctx, NULL, &group));
    for (int i = 0; i < 3 && rc == 0; i++)
        rc = vb_barrier(group, NULL);
    if (rc < 0)
        printf("rank %d: %s: %s\n", vb_group_rank(group), vb_error_id(), vb_error());
    vb_close(ctx);
    return 0;
}
