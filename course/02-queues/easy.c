/* Send one message to ourselves. */
#include "../helloib.h"

#include <verbena.h>

int main(void)
{
    vb_ctx *ctx;
    vb_group *group;
    vb_ep *self;
    char recv_buf[100];
    size_t length;

    MUST(vb_open(NULL, &ctx));
    MUST(vb_group_join(ctx, NULL, &group));
    MUST(vb_group_ep(group, vb_group_rank(group), &self));
    MUST(vb_send(self, "hello, me", 10, NULL));
    MUST(vb_recv(self, recv_buf, sizeof recv_buf, &length, NULL));
    printf("received %zu bytes: %s\n", length, recv_buf);
    MUST(vb_close(ctx));
}
