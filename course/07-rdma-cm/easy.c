/* Connect by name. One process plays both parts, so give this host's own name. */
#include "../helloib.h"

#include <verbena.h>

int main(int argc, char **argv)
{
    vb_ctx *ctx;
    vb_listener *listener;
    vb_ep *client, *server;
    const vb_ep_info *info;
    char target[300], text[32];

    if (argc != 2)
        die("usage", "easy HOST");
    MUST(vb_open(NULL, &ctx));
    MUST(vb_listen(ctx, ":0", NULL, &listener));
    snprintf(target, sizeof target, "%s:%d", argv[1], vb_listener_port(listener));
    MUST(vb_connect(ctx, target, NULL, &client));
    MUST(vb_accept(listener, NULL, &server));
    MUST(vb_send(client, "hello", 6, NULL));
    MUST(vb_recv(server, text, sizeof text, NULL, NULL));
    MUST(vb_ep_query(client, &info));
    printf("got \"%s\", connected by %s on %s\n", text, info->method, info->rails->device);
    MUST(vb_close(ctx));
}
