/*
 * Measure what a tagged message costs while others wait: one thread sends it and receives it.
 *
 * usage: bench_tags [ITERATIONS]
 *
 * Each line of JSON has the time with 1 and with 100,000 receives posted or messages waiting. The
 * one that is matched is then replaced. It has the same tag each time, which shows the work of
 * matching, or a random one, which adds the cache misses of any table of that size.
 */
#include "harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <verbena.h>

enum {
    MANY = 100000
};

static vb_ctx *sender_ctx, *receiver_ctx;
static vb_ep *sender, *receiver;
static uint64_t ignore, word;
static bool is_random;

static int must(int rc)
{
    if (rc < 0)
        harness_fail("verbena", vb_error());
    return rc;
}

static void connect_pair(void)
{
    vb_listener *listener;
    char target[32];
    must(vb_open(NULL, &sender_ctx));
    must(vb_open(NULL, &receiver_ctx));
    must(vb_listen(receiver_ctx, "127.0.0.1:0", NULL, &listener));
    snprintf(target, sizeof target, "127.0.0.1:%d", vb_listener_port(listener));
    must(vb_connect(sender_ctx, target, NULL, &sender));
    must(vb_accept(listener, NULL, &receiver));
}

static void send_one(uint64_t number)
{
    const vb_op *op = VB_OP(.flags = VB_TAGGED | VB_ASYNC | VB_QUIET, .tag = number << 8);
    must(vb_send(sender, &number, sizeof number, op));
    must(vb_poll(sender_ctx, NULL, 0, 0));
    must(vb_poll(receiver_ctx, NULL, 0, 0));
}

static void post_one(uint64_t number)
{
    const vb_op *op = VB_OP(.flags = VB_TAGGED | VB_ASYNC, .tag = number << 8, .ignore = ignore);
    must(vb_recv(receiver, &word, sizeof word, NULL, op));
}

static void await_one(uint64_t number)
{
    vb_event event;
    while (!must(vb_poll(receiver_ctx, &event, 1, 0)))
        must(vb_poll(sender_ctx, NULL, 0, 0));
    if (event.status || word != number)
        harness_fail("verbena", "a receive got the wrong message");
}

static double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e9 * (double)now.tv_sec + (double)now.tv_nsec;
}

static double measure(bool receives_wait, uint64_t waiting, long iterations)
{
    void (*first)(uint64_t) = receives_wait ? post_one : send_one;
    void (*second)(uint64_t) = receives_wait ? send_one : post_one;
    connect_pair();
    for (uint64_t number = 0; number < waiting; number++)
        first(number);
    double start = 0;
    uint64_t state = 1;
    for (long i = -iterations / 10; i < iterations; i++) { /* The first tenth warms up. */
        if (i == 0)
            start = now_ns();
        state = state * 6364136223846793005u + 1442695040888963407u;
        uint64_t number = is_random ? (state >> 33) % waiting : waiting - 1;
        second(number);
        await_one(number);
        first(number);
    }
    double each_ns = (now_ns() - start) / (double)iterations;
    vb_ep_close(sender, VB_OP(.flags = VB_ABORT));
    vb_close(sender_ctx);
    vb_close(receiver_ctx);
    return each_ns;
}

int main(int argc, char **argv)
{
    long iterations = argc > 1 ? strtol(argv[1], NULL, 10) : 200000;
    if (argc > 2 || iterations <= 0)
        harness_fail("usage", "[ITERATIONS]");
    for (int i = 0; i < 8; i++) {
        bool receives_wait = i % 4 < 2;
        is_random = i >= 4;
        ignore = i % 2 ? 0xff : 0;
        double few_ns = measure(receives_wait, 1, iterations);
        double many_ns = measure(receives_wait, MANY, iterations);
        printf("{\"waiting\": \"%s\", \"masked\": %s, \"tag\": \"%s\", \"ns_with_1\": %.0f, "
               "\"ns_with_100000\": %.0f}\n",
               receives_wait ? "receives" : "messages", ignore ? "true" : "false",
               is_random ? "random" : "same", few_ns, many_ns);
    }
    return 0;
}
