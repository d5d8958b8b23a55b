/* What one_sided.c needs of a library. Rank 0 of pair.h reads and writes the region of rank 1. */
#ifndef BENCH_ONE_SIDED_H
#define BENCH_ONE_SIDED_H

#include "pair.h"

/* The same as a vb_piece, so that no library has to convert the list. */
struct piece {
    void *local;
    uint64_t offset, len;
};

struct way {
    const char *name;
    bool gets;
    /* Move all @pieces, and return once they have arrived. */
    void (*move)(const struct piece *pieces, size_t count);
};

/* It ends with one that has no name. */
extern const struct way ways[];

/* In both ranks: connect, register @region, and give the peer its key. */
void one_sided_connect(void *region, size_t bytes);

#endif
