#include "stream.h"

#include <stdio.h>
#include <verbena.h>

static vb_ctx *ctx;
static vb_ep *ep;
static vb_mem *mem;
static void *bytes;

static int must(int rc)
{
    if (rc < 0)
        harness_fail("verbena", vb_error());
    return rc;
}

/* Returns how many calls have ended. */
static uint64_t reap(int timeout_ms)
{
    vb_event events[STREAM_WINDOW];
    int count = must(vb_poll(ctx, events, STREAM_WINDOW, timeout_ms));
    for (int i = 0; i < count; i++)
        if (events[i].kind != VB_EV_DONE || events[i].status < 0)
            harness_fail("verbena", "a message failed, or met no receive");
    return count;
}

void stream_connect(void *buffer, size_t len, bool is_registered)
{
    vb_listener *listener = NULL;
    int own_port = 0, port;
    char target[32];
    must(vb_open(NULL, &ctx));
    if (pair_rank) {
        must(vb_listen(ctx, "127.0.0.1:0", NULL, &listener));
        own_port = vb_listener_port(listener);
    }
    pair_swap(&own_port, sizeof own_port, &port, sizeof port);
    snprintf(target, sizeof target, "127.0.0.1:%d", port);
    must(pair_rank ? vb_accept(listener, NULL, &ep) : vb_connect(ctx, target, NULL, &ep));
    if (is_registered)
        must(vb_mem_register(ctx, buffer, len, NULL, &mem));
    bytes = buffer;
}

/* The messages have a tag, as UCX's do, so one that comes early waits for its receive. */
void stream_messages(size_t size, uint64_t count)
{
    const vb_op *op = VB_OP(.flags = VB_ASYNC | VB_TAGGED, .tag = 1, .mem = mem);
    for (uint64_t posted = 0, ended = 0; ended < count; ended += reap(VB_FOREVER))
        for (; posted < count && posted - ended < STREAM_WINDOW; posted++)
            must(pair_rank ? vb_recv(ep, bytes, size, NULL, op) : vb_send(ep, bytes, size, op));
}
