#include "harness.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    GROWTH = 8,
    WARM_UP_SHARE = 8
};

struct histogram harness_latencies;

struct span {
    uint64_t iters, ns;
};

static struct span burst(const struct harness *harness, uint64_t iters)
{
    harness->max_over_ranks(0);
    uint64_t start_ns = meter_now_ns();
    harness->loop(harness->size, iters);
    harness->max_over_ranks(0);
    return (struct span){iters, harness->max_over_ranks(meter_now_ns() - start_ns + 1)};
}

static struct span fill_time(const struct harness *harness, struct span *last, uint64_t ns)
{
    struct span done = {0};
    while (done.ns <= ns - ns / 10) {
        uint64_t fitting = last->iters * (ns - done.ns) / last->ns + 1;
        *last = burst(harness, fitting < last->iters * GROWTH ? fitting : last->iters * GROWTH);
        done.iters += last->iters;
        done.ns += last->ns;
    }
    return done;
}

void harness_measure(const struct harness *harness, uint64_t time_ms)
{
    burst(harness, harness->connecting_iters);
    struct span last = {1, UINT64_MAX};
    fill_time(harness, &last, time_ms * NS_PER_MS / WARM_UP_SHARE);
    memset(&harness_latencies, 0, sizeof harness_latencies);
    struct span done = fill_time(harness, &last, time_ms * NS_PER_MS);
    double seconds = (double)done.ns / NS_PER_S, rate = (double)done.iters / seconds;
    if (harness->prints)
        printf("{\"pattern\": \"%s\", \"results\": [{\"size\": %zu, \"iters\": %" PRIu64
               ", \"seconds\": %.9f, \"latency_us\": %.4f, \"messages_per_s\": %.3f, "
               "\"bytes_per_s\": %.0f}]}\n",
               harness->pattern, harness->size, done.iters, seconds,
               (double)histogram_percentile_ns(&harness_latencies, 0.5) / 2 / NS_PER_US, rate,
               rate * (double)harness->size);
    fflush(stdout);
}

void *harness_memory(size_t bytes)
{
    void *memory =
        mmap(NULL, bytes + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        harness_fail("mmap", strerror(errno));
    return memset(memory, 1, bytes);
}

void harness_fail(const char *what, const char *why)
{
    fprintf(stderr, "%s: %s: %s\n", program_invocation_short_name, what, why);
    exit(1);
}
