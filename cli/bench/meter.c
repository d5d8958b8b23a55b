#include "bench/meter.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint64_t bucket_middle_ns(unsigned bucket)
{
    unsigned doubling = bucket >> METER_STEP_BITS, shift = doubling ? doubling - 1 : 0;
    return ((uint64_t)(bucket - (shift << METER_STEP_BITS)) << shift) + (1ULL << shift >> 1);
}

uint64_t histogram_percentile_ns(const struct histogram *histogram, double fraction)
{
    uint64_t seen = 0;
    for (unsigned bucket = 0; bucket < METER_BUCKETS; bucket++) {
        seen += histogram->buckets[bucket];
        if (seen && (double)seen >= fraction * (double)histogram->count)
            return bucket_middle_ns(bucket);
    }
    return 0;
}

void meter_sleep_ns(uint64_t ns)
{
    struct timespec left = {.tv_sec = ns / NS_PER_S, .tv_nsec = ns % NS_PER_S};
    while (nanosleep(&left, &left) < 0 && errno == EINTR)
        continue;
}

uint64_t meter_memory_bytes(void)
{
    static const char key[] = "Pss:";
    FILE *file = fopen("/proc/self/smaps_rollup", "re");
    if (!file)
        return 0;
    uint64_t kib = 0;
    for (char line[256]; fgets(line, sizeof line, file);)
        if (strncmp(line, key, strlen(key)) == 0)
            kib = strtoull(line + strlen(key), NULL, 10);
    fclose(file);
    return kib * 1024;
}
