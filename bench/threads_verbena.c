/* Verbena's part of threads.c: blocking calls, with the default settings. */
#include "pair.h"
#include "threads.h"

#include <stdio.h>
#include <verbena.h>

static vb_ep *eps[THREADS];

static void must(int rc)
{
    if (rc < 0)
        harness_fail("verbena", vb_error());
}

void threads_connect(void)
{
    vb_ctx *ctx;
    vb_listener *listener = NULL;
    must(vb_open(NULL, &ctx));
    if (pair_rank)
        must(vb_listen(ctx, "127.0.0.1:0", NULL, &listener));
    char target[32];
    snprintf(target, sizeof target, "127.0.0.1:%d",
             (int)pair_max(listener ? vb_listener_port(listener) : 0));
    for (int i = 0; i < THREADS; i++)
        must(listener ? vb_accept(listener, NULL, &eps[i])
                      : vb_connect(ctx, target, NULL, &eps[i]));
}

void threads_progress(void)
{
}

void threads_send(int thread, uint64_t value)
{
    must(vb_send(eps[thread], &value, sizeof value, NULL));
}

uint64_t threads_receive(int thread, uint64_t still_to_come)
{
    (void)still_to_come;
    uint64_t value;
    must(vb_recv(eps[thread], &value, sizeof value, NULL, NULL));
    return value;
}

void threads_finish_sends(int thread)
{
    (void)thread;
}
