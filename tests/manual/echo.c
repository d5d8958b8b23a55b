/* Runs the echo loop of docs/library.md against messages of every kind. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <verbena.h>

enum {
    LONGEST = 3 << 20
};

static vb_ctx *ctx;
static atomic_bool is_over;

static void must(int rc)
{
    if (rc < 0) {
        fprintf(stderr, "%s\n", vb_error());
        exit(1);
    }
}

static void *serve(void *unused)
{
    while (!is_over) {
        vb_ep *ep;
#include "echo_loop.inc"
    }
    return unused;
}

int main(void)
{
    static char out[LONGEST], in[LONGEST];
    char target[32];
    vb_ctx *client;
    vb_listener *listener;
    vb_ep *ep;
    pthread_t server;
    must(vb_open(NULL, &ctx));
    must(vb_listen(ctx, "127.0.0.1:0", NULL, &listener));
    snprintf(target, sizeof target, "127.0.0.1:%d", vb_listener_port(listener));
    must(-pthread_create(&server, NULL, serve, NULL));
    must(vb_open(NULL, &client));
    must(vb_connect(client, target, NULL, &ep));
    for (size_t len = LONGEST, got; len; len /= 8) {
        memset(out, (int)(len % 251), len);
        must(vb_send(ep, out, len, VB_OP(.timeout_ms = 30000)));
        must(vb_recv(ep, in, sizeof in, &got, VB_OP(.timeout_ms = 30000)));
        if (got != len || memcmp(in, out, len) != 0) {
            fprintf(stderr, "the echo of %zu bytes differs\n", len);
            return 1;
        }
    }
    must(vb_close(client));
    is_over = true;
    vb_wake(ctx);
    pthread_join(server, NULL);
    must(vb_close(ctx));
    return 0;
}
