/* The arithmetic of reductions, written plainly from the manual. An element is held as its bits. */
#ifndef TESTS_REDUCE_REFERENCE_H
#define TESTS_REDUCE_REFERENCE_H

#include <stdbool.h>
#include <verbena.h>

struct type {
    int id;
    size_t size;
    bool is_signed;
    int precision; /* in bits; 0 for an integer */
};

enum {
    TYPES = 12
};

extern const struct type types[TYPES];

const struct type *type_of(int id);

/* The reductions that suit @type run from VB_SUM to this. */
int last_reduction(const struct type *type);

uint64_t element_at(const struct type *type, const void *vector, size_t index);
void set_element(const struct type *type, void *vector, size_t index, uint64_t bits);

double value_of(const struct type *type, uint64_t bits);
uint64_t nearest_to(const struct type *type, double value);

uint64_t reference_combine(const struct type *type, int reduction, uint64_t a, uint64_t b);

/* 64 random bits that depend only on the arguments. */
uint64_t seeded_bits(uint64_t seed, int rank, size_t index);

/* Any integer; or a float from 0.5 to 2, of either sign, whose sums and products are rounded. */
uint64_t seeded_element(const struct type *type, uint64_t seed, int rank, size_t index);

#endif
