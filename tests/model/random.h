/* Seeded numbers. */
#ifndef MODEL_RANDOM_H
#define MODEL_RANDOM_H

#include <stdbool.h>
#include <stdint.h>

#define GOLDEN_RATIO 0x9e3779b97f4a7c15u

/* Start this process's sequence again, from a point that the arguments choose. */
void random_start(uint64_t seed, uint64_t stream, uint64_t step);

/* A number below @count. */
unsigned pick(unsigned count);
bool one_in(unsigned count);

#endif
