/* Hello by Verbena.   server: easy   client: easy HOST */
#include "hello.h"

#include <verbena.h>

int main(int argc, char **argv)
{
    vb_ctx *ctx;
    vb_listener *listener;
    vb_ep *peer;
    char text[64];
    size_t length;

    MUST(vb_open(NULL, &ctx));
    if (argc > 1) {
        MUST(vb_connect(ctx, argv[1], NULL, &peer));
        MUST(vb_send(peer, "hello", 5, NULL));
    } else {
        MUST(vb_listen(ctx, ":" PORT, NULL, &listener));
        puts("listening");
        MUST(vb_accept(listener, NULL, &peer));
        MUST(vb_recv(peer, text, sizeof text, &length, NULL));
        printf("%.*s by Verbena\n", (int)length, text);
    }
    MUST(vb_close(ctx)); /* delivers what was sent, then frees everything */
}
