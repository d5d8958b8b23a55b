/*
 * The all-reduce of mpi.c, with the same loop and the same kind of memory.
 *
 * usage: verbena run -n RANKS -- bench_all_reduce TIME_MS SIZE...
 */
#include "harness.h"

#include <stdlib.h>
#include <string.h>
#include <verbena.h>

static vb_group *group;
static float *operands, *sums;

static void must(int rc)
{
    if (rc < 0)
        harness_fail("Verbena", vb_error());
}

static uint64_t max_over_ranks(uint64_t ns)
{
    must(vb_all_reduce(group, &ns, &ns, 1, VB_UINT64, VB_MAX, NULL));
    return ns;
}

static void all_reduce(size_t size, uint64_t iters)
{
    while (iters--)
        must(vb_all_reduce(group, operands, sums, size / sizeof(float), VB_FLOAT32, VB_SUM, NULL));
}

/* These are so small that every sum is exact. */
static size_t operand(int rank, size_t index)
{
    return index % 61 + rank;
}

static void measure(size_t size, uint64_t time_ms)
{
    int rank = vb_group_rank(group), ranks = vb_group_size(group);
    size_t count = size / sizeof(float);
    for (size_t i = 0; i < count; i++)
        operands[i] = (float)operand(rank, i);
    memset(sums, 0, size);
    harness_measure(
        &(struct harness){"all-reduce", size, all_reduce, max_over_ranks, rank == 0, ranks},
        time_ms);
    for (size_t i = 0; i < count; i++)
        if (2 * sums[i] != (float)((operand(0, i) + operand(ranks - 1, i)) * ranks))
            harness_fail("all-reduce", "a sum is wrong");
}

int main(int argc, char **argv)
{
    if (argc < 3)
        harness_fail("usage", "TIME_MS SIZE...");
    vb_ctx *ctx;
    must(vb_open(NULL, &ctx));
    must(vb_group_join(ctx, NULL, &group));
    size_t largest = strtoull(argv[argc - 1], NULL, 10); /* the sizes ascend */
    operands = harness_memory(largest);
    sums = harness_memory(largest);
    for (int i = 2; i < argc; i++)
        measure(strtoull(argv[i], NULL, 10), strtoull(argv[1], NULL, 10));
    must(vb_close(ctx));
    return 0;
}
