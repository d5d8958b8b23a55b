/* One reduction on seeded input, with its whole output checked against the reference. */
#ifndef TESTS_REDUCE_TRIAL_H
#define TESTS_REDUCE_TRIAL_H

#include "group/job.h"
#include "reference.h"

enum call {
    ALL_REDUCE,
    REDUCE,
    REDUCE_SCATTER,
    CALLS
};

enum layout {
    APART,
    IN_PLACE,
    IN_OWN_PIECE, /* of a reduce-scatter; for the others, as IN_PLACE */
    LAYOUTS
};

struct trial {
    const struct rank *self;
    enum call call;
    const struct type *type;
    int reduction, root;
    size_t count;
    uint64_t seed;
    enum layout layout;
    size_t misalignment;
    bool is_registered, is_async;

    /* Set by trial_start(). */
    uint8_t *memory, *before, *in, *out;
    size_t memory_len;
    vb_mem *mem;
};

void trial_start(struct trial *trial);

/* Take the events of @count async trials. */
void trial_await(struct trial *trials, int count);

/* Check that the output is right and that nothing else was written, and free the buffers. */
void trial_finish(struct trial *trial);

void trial_run(struct trial trial);

#endif
