/*
 * Measurement helpers: the clock, a histogram of durations, and this process's use of CPU and
 * memory.
 */
#ifndef CLI_BENCH_METER_H
#define CLI_BENCH_METER_H

#include <stdint.h>
#include <time.h>

#define NS_PER_US 1000ULL
#define NS_PER_MS 1000000ULL
#define NS_PER_S 1000000000ULL

enum {
    METER_STEP_BITS = 8, /* each doubling has 256 buckets, so a percentile is within 0.4% */
    METER_BUCKETS = (65 - METER_STEP_BITS) << METER_STEP_BITS
};

/* Any number of durations in constant space. All zeros is empty. */
struct histogram {
    uint64_t count, total_ns;
    uint64_t buckets[METER_BUCKETS];
};

static inline uint64_t meter_read_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static inline uint64_t meter_now_ns(void)
{
    return meter_read_ns(CLOCK_MONOTONIC);
}

static inline void histogram_add(struct histogram *histogram, uint64_t ns)
{
    unsigned shift = 63 - METER_STEP_BITS - __builtin_clzll(ns | 1U << METER_STEP_BITS);
    histogram->buckets[(shift << METER_STEP_BITS) + (ns >> shift)]++;
    histogram->count++;
    histogram->total_ns += ns;
}

/* Add the time since @since_ns, and return the current time. */
static inline uint64_t histogram_lap(struct histogram *histogram, uint64_t since_ns)
{
    uint64_t now_ns = meter_now_ns();
    histogram_add(histogram, now_ns - since_ns);
    return now_ns;
}

/* The duration that @fraction of the samples do not exceed: 0 gives the minimum, 1 the maximum. */
uint64_t histogram_percentile_ns(const struct histogram *histogram, double fraction);

void meter_sleep_ns(uint64_t ns);

/* Resident memory, with each shared page divided among its sharers; 0 if /proc does not say. */
uint64_t meter_memory_bytes(void);

#endif
