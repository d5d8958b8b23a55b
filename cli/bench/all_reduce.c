/* The all-reduce pattern sums floats, or bytes if the size is no whole number of floats. */
#include "bench/all_reduce.h"

#include "bench/must.h"

enum {
    OWN_VALUES = 7,
    SHARED_VALUES = 61,
};

static bool has_floats(const struct bench *bench)
{
    return bench->size % sizeof(float) == 0;
}

static size_t count_of(const struct bench *bench)
{
    return has_floats(bench) ? bench->size / sizeof(float) : bench->size;
}

/* An element is this plus its rank's own value. Both are so small that every sum is exact. */
static uint64_t shared_value(const struct bench *bench, size_t index)
{
    return (index + bench->op_count) % SHARED_VALUES;
}

static void fill_operands(const struct bench *bench)
{
    for (size_t i = 0; i < count_of(bench); i++) {
        uint64_t value = shared_value(bench, i) + bench->team->rank % OWN_VALUES;
        if (has_floats(bench))
            ((float *)(void *)bench->out)[i] = (float)value;
        else
            bench->out[i] = (uint8_t)value;
    }
}

static void check_sums(const struct bench *bench)
{
    uint64_t own_values = 0;
    for (int rank = 0; rank < bench->team->size; rank++)
        own_values += rank % OWN_VALUES;
    for (size_t i = 0; i < count_of(bench); i++) {
        uint64_t sum = shared_value(bench, i) * bench->team->size + own_values;
        if (has_floats(bench) ? ((float *)(void *)bench->in)[i] != (float)sum
                              : bench->in[i] != (uint8_t)sum)
            DIE("verification failed at rank %d: element %zu of %zu is wrong", bench->team->rank, i,
                count_of(bench));
    }
}

void all_reduce_once(const struct bench *bench, int root, const vb_op *op)
{
    (void)root;
    if (bench->plan->verify || bench->op_count == 0)
        fill_operands(bench);
    must(vb_all_reduce(bench->team->group, bench->out, bench->in, count_of(bench),
                       has_floats(bench) ? VB_FLOAT32 : VB_UINT8, VB_SUM, op));
    if (bench->plan->verify)
        check_sums(bench);
}
