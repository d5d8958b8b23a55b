#include "stream.h"

#include <stdio.h>
#include <string.h>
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

void stream_connect(void *buffer, size_t len, bool is_registered)
{
    vb_listener *listener = NULL;
    int own_port = 0, port;
    char target[32];
    must(vb_open(NULL, &ctx));
    if (pair_rank) {
        must(vb_listen(ctx, ":0", NULL, &listener));
        own_port = vb_listener_port(listener);
    }
    pair_swap(&own_port, sizeof own_port, &port, sizeof port);
    snprintf(target, sizeof target, "127.0.0.1:%d", port);
    must(pair_rank ? vb_accept(listener, NULL, &ep) : vb_connect(ctx, target, NULL, &ep));
    if (is_registered)
        must(vb_mem_register(ctx, buffer, len, NULL, &mem));
    bytes = buffer;
}

/* A short message that finds no receive is lent by its event, and a long one waits for the next. */
void stream_messages(size_t size, uint64_t count)
{
    const vb_op *op = VB_OP(.flags = VB_ASYNC | (pair_rank ? 0 : VB_MORE), .mem = mem);
    vb_event events[STREAM_WINDOW];
    for (uint64_t posted = 0, ended = 0; ended < count;) {
        for (; posted < count && posted - ended < STREAM_WINDOW; posted++)
            must(pair_rank ? vb_recv(ep, bytes, size, NULL, op) : vb_send(ep, bytes, size, op));
        int got = must(vb_poll(ctx, events, STREAM_WINDOW, VB_FOREVER));
        for (const vb_event *event = events; event < events + got; event++) {
            if (event->status < 0)
                harness_fail("verbena", vb_ep_error(ep));
            if (event->kind == VB_EV_MESSAGE) {
                memcpy(bytes, event->data, size);
                posted++;
            }
            ended += event->kind != VB_EV_LARGE;
        }
    }
}
