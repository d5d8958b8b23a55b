/*
 * The least latency that shared memory allows: two processes answer each other's counter.
 *
 * usage: bench_cache_line CPUS LINES TIME_MS
 *
 * With 2 LINES each direction has its own, as in any message queue. With 1 both share it.
 */
#include "pair.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    APART_BYTES = 4096 /* further than a processor prefetches */
};

static _Atomic uint64_t *out, *in;
static uint64_t count;

static inline void await(uint64_t value)
{
    while (atomic_load_explicit(in, memory_order_acquire) != value)
        continue;
}

static void pingpong(size_t size, uint64_t iters)
{
    (void)size;
    uint64_t mark_ns = meter_now_ns();
    for (uint64_t i = 0; i < iters; i++) {
        if (pair_rank)
            await(++count);
        atomic_store_explicit(out, ++count, memory_order_release);
        if (!pair_rank && i)
            mark_ns = histogram_lap(&harness_latencies, mark_ns);
        if (!pair_rank)
            await(++count);
    }
    histogram_lap(&harness_latencies, mark_ns);
}

int main(int argc, char **argv)
{
    static const struct harness patterns[] = {{"pingpong", .loop = pingpong}, {0}};
    if (argc != 4)
        harness_fail("usage", "CPUS LINES TIME_MS");
    _Atomic uint64_t *shared = mmap(NULL, 2 * (size_t)APART_BYTES, PROT_READ | PROT_WRITE,
                                    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        harness_fail("mmap", strerror(errno));
    size_t apart = strcmp(argv[2], "1") == 0 ? 0 : APART_BYTES / sizeof *shared;
    pair_start(argv[1]);
    out = shared + apart * pair_rank;
    in = shared + apart * !pair_rank;
    pair_measure(patterns, (char[]){"pingpong"}, sizeof count, strtoull(argv[3], NULL, 10));
    return 0;
}
