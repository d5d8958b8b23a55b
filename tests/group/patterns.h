/* Each collective operation, with every byte of its outcome checked. */
#ifndef TESTS_GROUP_PATTERNS_H
#define TESTS_GROUP_PATTERNS_H

#include "job.h"

struct trial {
    const struct rank *self;
    size_t len;
    int root;
    uint8_t *out, *in;
    vb_mem *mem;
    uint32_t timeout_ms;
    unsigned round; /* changes the bytes */
};

struct pattern {
    const char *name;
    int (*run)(const struct trial *trial); /* gives the call's result */
    bool has_root;
};

enum {
    BARRIER,
    BROADCAST,
    SCATTER,
    GATHER,
    ALL_GATHER,
    ALL_TO_ALL,
    VARYING,
    ALL_REDUCE,
    PATTERNS
};

extern const struct pattern patterns[PATTERNS];

/* Buffers for pieces of up to @len, in one region if @is_registered. */
struct trial trial_open(const struct rank *self, size_t len, bool is_registered);
void trial_close(struct trial *trial);

#endif
