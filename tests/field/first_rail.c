/* Have a `verbena ping` listener echo a message, and print the rail and the method that served. */
#include "harness/check.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <verbena.h>

int main(int argc, char **argv)
{
    char reply[5], gid[INET6_ADDRSTRLEN], peer_gid[INET6_ADDRSTRLEN];
    vb_ctx *ctx;
    vb_ep *ep;
    const vb_ep_info *info;
    CHECK_EQ(argc, 2);
    OK(vb_open(NULL, &ctx));
    OK(vb_connect(ctx, argv[1], NULL, &ep));
    OK(vb_send(ep, "ping", sizeof reply, NULL));
    OK(vb_recv(ep, reply, sizeof reply, NULL, NULL));
    CHECK_MEM(reply, "ping", sizeof reply);

    OK(vb_ep_query(ep, &info));
    const vb_rail *rail = info->rails;
    printf("%s:%u index %u %s to %s by %s\n", rail->device, rail->port, rail->gid_index,
           inet_ntop(AF_INET6, rail->gid, gid, sizeof gid),
           inet_ntop(AF_INET6, rail->peer_gid, peer_gid, sizeof peer_gid), info->method);
    OK(vb_close(ctx));
    return 0;
}
