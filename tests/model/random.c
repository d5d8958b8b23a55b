#include "random.h"

static uint64_t state;

/* SplitMix64. */
static uint64_t next(void)
{
    uint64_t value = state += GOLDEN_RATIO;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9u;
    value = (value ^ value >> 27) * 0x94d049bb133111ebu;
    return value ^ value >> 31;
}

void random_start(uint64_t seed, uint64_t stream, uint64_t step)
{
    state = seed;
    state = next() ^ stream;
    state = next() ^ step;
}

unsigned pick(unsigned count)
{
    return next() % count;
}

bool one_in(unsigned count)
{
    return pick(count) == 0;
}
