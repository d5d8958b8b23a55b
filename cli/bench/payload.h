/* Contents that a receiver can check. They differ with the seed, and from word to word. */
#ifndef CLI_BENCH_PAYLOAD_H
#define CLI_BENCH_PAYLOAD_H

#include <stddef.h>
#include <stdint.h>

static inline uint64_t payload_seed(int from, int to, uint64_t number)
{
    return (uint64_t)from << 48 ^ (uint64_t)to << 32 ^ number;
}

void payload_fill(void *bytes, size_t len, uint64_t seed);

/* How many bytes are right before the first that is wrong: @len if all are. */
size_t payload_check(const void *bytes, size_t len, uint64_t seed);

#endif
