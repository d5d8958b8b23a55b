/*
 * A stream of messages from one buffer of the program's to another, with receives posted ahead.
 *
 * usage: bench_stream_LIBRARY CPUS registered|unregistered TIME_MS SIZE...
 */
#include "stream.h"

#include <stdlib.h>
#include <string.h>

static uint8_t byte_at(size_t offset, size_t size)
{
    return (uint8_t)((offset + size) % 251);
}

static void measure(uint8_t *buffer, size_t size, uint64_t time_ms)
{
    for (size_t i = 0; i < size; i++)
        buffer[i] = pair_rank ? ~byte_at(i, size) : byte_at(i, size);
    harness_measure(&(struct harness){.pattern = "stream",
                                      .size = size,
                                      .loop = stream_messages,
                                      .max_over_ranks = pair_max,
                                      .prints = pair_rank == 0,
                                      .connecting_iters = 1},
                    time_ms);
    for (size_t i = 0; i < size; i++)
        if (buffer[i] != byte_at(i, size))
            harness_fail("stream", "the data did not arrive");
    pair_max(0);
}

int main(int argc, char **argv)
{
    if (argc < 5)
        harness_fail("usage", "CPUS registered|unregistered TIME_MS SIZE...");
    size_t largest = 0;
    for (int i = 4; i < argc; i++) {
        size_t size = strtoull(argv[i], NULL, 10);
        largest = size > largest ? size : largest;
    }
    pair_start(argv[1]);
    uint8_t *buffer = harness_memory(largest);
    stream_connect(buffer, largest, !strcmp(argv[2], "registered"));
    for (int i = 4; i < argc; i++)
        measure(buffer, strtoull(argv[i], NULL, 10), strtoull(argv[3], NULL, 10));
    return 0;
}
