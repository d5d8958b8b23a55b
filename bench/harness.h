/* Times another library's loops as `verbena bench` times ours, and prints the same JSON keys. */
#ifndef BENCH_HARNESS_H
#define BENCH_HARNESS_H

#include "bench/meter.h"

#include <stdbool.h>
#include <stddef.h>

/* Loops that time each iteration add to this. */
extern struct histogram harness_latencies;

struct harness {
    const char *pattern;
    size_t size;
    void (*loop)(size_t size, uint64_t iters);
    uint64_t (*max_over_ranks)(uint64_t ns); /* wait for all processes, and give the greatest @ns */
    bool prints;
    uint64_t connecting_iters; /* iterations needed to make every connection */
};

/* Warm up, run for @time_ms, and print a line of JSON. Latency is half of the median sample. */
void harness_measure(const struct harness *harness, uint64_t time_ms);

/* Private anonymous pages, already written. */
void *harness_memory(size_t bytes);

_Noreturn void harness_fail(const char *what, const char *why);

#endif
