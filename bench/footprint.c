/*
 * What one rank holds on its cards, as it connects to more and more peers. bench/footprint runs it.
 *
 * usage: bench_footprint listen HOSTS
 *        bench_footprint RAILS RANKS-PER-HOST PEERS...
 *
 * Each context of the listener stands for one host, since it has an XRC domain of its own. It is
 * at 10.R.0.2 on rail R, and the peers take turns on the rails, as the ranks of a job do.
 */
#include "footprint.h"
#include "harness.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <verbena.h>

enum {
    FIRST_PORT = 7000,
    SETTLE_POLLS = 100, /* of a millisecond, in which links that were given up are destroyed */
    RAIL_POLLS = 20000,
};

static void must(int rc)
{
    if (rc < 0)
        harness_fail("verbena", vb_error());
}

static long number(const char *text)
{
    char *end;
    long value = strtol(text, &end, 10);
    if (*end || value < 1)
        harness_fail(text, "it is not a positive number");
    return value;
}

static void *echo(void *ctx)
{
    for (;;) {
        vb_event event;
        vb_ep *ep;
        if (vb_poll(ctx, &event, 1, -1) < 1)
            continue;
        if (event.kind == VB_EV_REQUEST)
            must(vb_accept(event.listener, VB_OP(.value = event.value), &ep));
        else if (event.kind == VB_EV_MESSAGE)
            must(vb_send(event.ep, event.data, event.len, NULL));
    }
    return NULL;
}

/* Until standard input ends. */
static void listen_as(long hosts)
{
    for (long i = 0; i < hosts; i++) {
        vb_ctx *ctx;
        vb_listener *listener;
        pthread_t thread;
        char address[32];
        snprintf(address, sizeof address, ":%ld", FIRST_PORT + i);
        must(vb_open(VB_OPTIONS(.spin_us = 1), &ctx));
        must(vb_listen(ctx, address, NULL, &listener));
        if (pthread_create(&thread, NULL, echo, ctx))
            harness_fail("pthread_create", "no thread");
    }
    puts("listening");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
}

/* Returns NULL, or why this peer is one too many. */
static const char *add_peer(vb_ctx *ctx, const char *target, long rails, bool wants_xrc)
{
    vb_ep *ep;
    uint64_t word = 0;
    if (vb_connect(ctx, target, NULL, &ep) < 0)
        return vb_error();
    must(vb_send(ep, &word, sizeof word, NULL));
    must(vb_recv(ep, &word, sizeof word, NULL, NULL));
    for (int i = 0; i < RAIL_POLLS; i++) {
        const vb_ep_info *info;
        long count = 0;
        must(vb_ep_query(ep, &info));
        for (const vb_rail *rail = info->rails; rail; rail = rail->next)
            count++;
        if (count == rails)
            return (info->queues[0] == 'X') == wants_xrc ? NULL : "it has the other kind of queues";
        must(vb_poll(ctx, &(vb_event){0}, 1, 1));
    }
    return "its rails do not all come up";
}

static int measure(long rails, long ranks_per_host, char **counts)
{
    const char *methods = getenv("VERBENA_METHODS");
    vb_ctx *ctx;
    must(vb_open(NULL, &ctx));
    for (long peers = 0; *counts; counts++) {
        for (; peers < number(*counts); peers++) {
            char target[64];
            snprintf(target, sizeof target, "10.%ld.0.2:%ld", 1 + peers % rails,
                     FIRST_PORT + peers / ranks_per_host);
            const char *why = add_peer(ctx, target, rails, methods && !strcmp(methods, "xoob"));
            if (why) {
                fprintf(stderr, "peer %ld: %s\n", peers + 1, why);
                return 1;
            }
        }
        for (int i = 0; i < SETTLE_POLLS; i++)
            must(vb_poll(ctx, &(vb_event){0}, 1, 1));
        struct footprint now = footprint_now();
        printf("%ld %zu %zu %zu %zu\n", peers, now.senders, now.buffer_bytes, now.send_ring_bytes,
               now.other_ring_bytes);
        fflush(stdout);
    }
    return 0;
}

int main(int argc, char **argv)
{
    if (argc == 3 && !strcmp(argv[1], "listen"))
        listen_as(number(argv[2]));
    else if (argc < 4)
        return 2;
    /* Closing thousands of connections would only take time. */
    _Exit(argc == 3 ? 0 : measure(number(argv[1]), number(argv[2]), argv + 3));
}
