/* Connects to a target twice and sends nothing. It closes the first time, and then aborts. */
#include <stdio.h>
#include <verbena.h>

int main(int argc, char **argv)
{
    vb_ctx *ctx;
    if (argc != 2 || vb_open(NULL, &ctx) < 0)
        return 2;
    int status = 0;
    for (int aborts = 0; aborts < 2 && !status; aborts++) {
        vb_ep *ep;
        if (vb_connect(ctx, argv[1], NULL, &ep) == 0)
            vb_ep_close(ep, VB_OP(.flags = aborts ? VB_ABORT : 0));
        else
            status = fprintf(stderr, "%s\n", vb_error()) > 0;
    }
    vb_close(ctx);
    return status;
}
