/*
 * `verbena bench wake` through two pipes: the least that the kernel needs to wake a receiver.
 *
 * usage: bench_pipe CPUS TIME_MS
 *
 * As there, the initiator pauses for 2 ms, sends 8 bytes, and polls for the reply.
 */
#include "pair.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PAUSE_NS (2 * NS_PER_MS)

static int requests[2], replies[2];

static void put(int fd, uint64_t value)
{
    if (write(fd, &value, sizeof value) != sizeof value)
        harness_fail("write", strerror(errno));
}

static uint64_t take(int fd)
{
    uint64_t value;
    while (read(fd, &value, sizeof value) != sizeof value)
        if (errno != EAGAIN)
            harness_fail("read", strerror(errno));
    return value;
}

static void wake(size_t size, uint64_t iters)
{
    (void)size;
    for (uint64_t i = 0; i < iters; i++) {
        if (pair_rank) {
            put(replies[1], take(requests[0]));
            continue;
        }
        meter_sleep_ns(PAUSE_NS);
        uint64_t start_ns = meter_now_ns();
        put(requests[1], i);
        if (take(replies[0]) != i)
            harness_fail("pipe", "a reply has the wrong number");
        /* The harness gives half of a sample, and this figure is the whole round trip. */
        histogram_add(&harness_latencies, 2 * (meter_now_ns() - start_ns));
    }
}

int main(int argc, char **argv)
{
    static const struct harness patterns[] = {{"wake", .loop = wake}, {0}};
    if (argc != 3)
        harness_fail("usage", "CPUS TIME_MS");
    if (pipe(requests) < 0 || pipe2(replies, O_NONBLOCK) < 0)
        harness_fail("pipe", strerror(errno));
    pair_start(argv[1]);
    pair_measure(patterns, (char[]){"wake"}, sizeof(uint64_t), strtoull(argv[2], NULL, 10));
    return 0;
}
