/* One call of the all-reduce pattern, which has no root. */
#ifndef CLI_BENCH_ALL_REDUCE_H
#define CLI_BENCH_ALL_REDUCE_H

#include "bench/bench.h"

void all_reduce_once(const struct bench *bench, int root, const vb_op *op);

#endif
