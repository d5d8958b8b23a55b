#include "one_sided.h"

#include <stdio.h>
#include <string.h>
#include <verbena.h>

enum {
    FLUSH_EVERY = 1000, /* single puts */
    POLL_EVERY = 64     /* of those that have events */
};

static vb_ctx *ctx;
static vb_ep *ep;
static vb_mem *mem;
static uint8_t key[VB_KEY_MAX];

static int must(int rc)
{
    if (rc < 0)
        harness_fail("verbena", vb_error());
    return rc;
}

void one_sided_connect(void *region, size_t bytes)
{
    vb_listener *listener = NULL;
    char target[32];
    must(vb_open(NULL, &ctx));
    if (pair_rank)
        must(vb_listen(ctx, "127.0.0.1:0", NULL, &listener));
    snprintf(target, sizeof target, "127.0.0.1:%d",
             (int)pair_max(listener ? vb_listener_port(listener) : 0));
    must(listener ? vb_accept(listener, NULL, &ep) : vb_connect(ctx, target, NULL, &ep));
    must(vb_mem_register(ctx, region, bytes, VB_MEM_OPTIONS(.flags = VB_MEM_PUT | VB_MEM_GET),
                         &mem));
    size_t len;
    const void *own = vb_mem_key(mem, &len);
    pair_swap(own, len, key, len);
}

static void put_list(const struct piece *pieces, size_t count)
{
    must(vb_put_list(ep, (const vb_piece *)pieces, count, key, VB_OP(.mem = mem)));
    must(vb_flush(ep, NULL));
}

static void get_list(const struct piece *pieces, size_t count)
{
    must(vb_get_list(ep, (const vb_piece *)pieces, count, key, VB_OP(.mem = mem)));
}

static void put_each(const struct piece *pieces, size_t count, const vb_op *op)
{
    vb_event events[POLL_EVERY];
    for (size_t done = 1; done <= count; done++, pieces++) {
        must(vb_put(ep, pieces->local, pieces->len, key, pieces->offset, op));
        if (op && !(op->flags & VB_QUIET) && (done % POLL_EVERY == 0 || done == count))
            for (int left = (int)((done - 1) % POLL_EVERY) + 1; left;)
                left -= must(vb_poll(ctx, events, left, -1));
        if (done % FLUSH_EVERY == 0 || done == count)
            must(vb_flush(ep, NULL));
    }
}

static void put_blocking(const struct piece *pieces, size_t count)
{
    put_each(pieces, count, NULL);
}

static void put_quietly(const struct piece *pieces, size_t count)
{
    put_each(pieces, count, VB_OP(.flags = VB_ASYNC | VB_QUIET));
}

static void put_with_events(const struct piece *pieces, size_t count)
{
    put_each(pieces, count, VB_OP(.flags = VB_ASYNC));
}

static void get_blocking(const struct piece *pieces, size_t count)
{
    const vb_op *op = VB_OP(.mem = mem);
    for (; count--; pieces++)
        must(vb_get(ep, pieces->local, pieces->len, key, pieces->offset, op));
}

const struct way ways[] = {{"put-pieces", false, put_list},
                           {"get-pieces", true, get_list},
                           {"put", false, put_blocking},
                           {"quiet-put", false, put_quietly},
                           {"put-with-event", false, put_with_events},
                           {"get", true, get_blocking},
                           {0}};
