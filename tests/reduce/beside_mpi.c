/* Under mpirun: Open MPI and Verbena reduce the same input, and must agree. */
#include "harness/check.h"
#include "reference.h"

#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    LONG_COUNT = 70001,
};

static vb_group *group;
static int rank, size;
static uint64_t our_in[LONG_COUNT], our_out[LONG_COUNT], mpi_in[LONG_COUNT], mpi_out[LONG_COUNT];

/* MPI has no 16-bit floats, so it gets the same values as float. */
static const struct type *type_for_mpi(const struct type *type)
{
    return type->precision && type->size == 2 ? type_of(VB_FLOAT32) : type;
}

static void compare(const struct type *type, int reduction, size_t count, const char *call)
{
    const struct type *theirs = type_for_mpi(type);
    for (size_t i = 0; i < count; i++) {
        uint64_t ours = element_at(type, our_out, i), expected = element_at(theirs, mpi_out, i);
        bool agrees = ours == expected;
        if (type->precision) {
            /* Each of the two rounds once a step. No input is above 2. */
            double value = value_of(theirs, expected);
            double scale = reduction == VB_SUM       ? 2 * size
                           : reduction == VB_PRODUCT ? fabs(value)
                                                     : 0;
            agrees =
                fabs(value_of(type, ours) - value) <= 2 * size * ldexp(scale, -type->precision);
        }
        if (!agrees)
            FAIL("%s of type %d by reduction %d: element %zu of %zu is %#llx, and Open MPI's %#llx",
                 call, type->id, reduction, i, count, (unsigned long long)ours,
                 (unsigned long long)expected);
    }
}

static void try_each_call(const struct type *type, int reduction, int count)
{
    MPI_Datatype datatypes[] = {MPI_INT8_T,  MPI_INT16_T,  MPI_INT32_T,  MPI_INT64_T,
                                MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T,
                                MPI_FLOAT,   MPI_FLOAT,    MPI_FLOAT,    MPI_DOUBLE};
    MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_BAND, MPI_BOR, MPI_BXOR};
    MPI_Datatype datatype = datatypes[type - types];
    MPI_Op op = ops[reduction - VB_SUM];
    const struct type *theirs = type_for_mpi(type);
    for (int i = 0; i < count; i++) {
        uint64_t bits = seeded_element(type, reduction, rank, i);
        set_element(type, our_in, i, bits);
        set_element(theirs, mpi_in, i,
                    theirs == type ? bits : nearest_to(theirs, value_of(type, bits)));
    }

    int root = reduction % size, piece = count / size;
    OK(vb_all_reduce(group, our_in, our_out, count, type->id, reduction, NULL));
    MPI_Allreduce(mpi_in, mpi_out, count, datatype, op, MPI_COMM_WORLD);
    compare(type, reduction, count, "all-reduce");

    OK(vb_reduce_scatter(group, our_in, our_out, piece, type->id, reduction, NULL));
    MPI_Reduce_scatter_block(mpi_in, mpi_out, piece, datatype, op, MPI_COMM_WORLD);
    compare(type, reduction, piece, "reduce-scatter");

    OK(vb_reduce(group, our_in, our_out, count, type->id, reduction, root, NULL));
    MPI_Reduce(mpi_in, mpi_out, count, datatype, op, root, MPI_COMM_WORLD);
    compare(type, reduction, rank == root ? count : 0, "reduce");
}

int main(int argc, char **argv)
{
    vb_ctx *ctx;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    OK(vb_open(VB_OPTIONS(.timeout_ms = 60000), &ctx));
    OK(vb_group_join(ctx, NULL, &group));
    CHECK_EQ(vb_group_rank(group), rank);

    int cases = 0;
    for (const struct type *type = types; type < types + TYPES; type++) {
        for (int reduction = VB_SUM; reduction <= last_reduction(type); reduction++, cases++)
            try_each_call(type, reduction, 101);
        try_each_call(type, VB_SUM, LONG_COUNT);
    }
    OK(vb_close(ctx));
    MPI_Finalize();
    if (rank == 0)
        printf("%d pairs of type and reduction agree on %d ranks\n", cases, size);
    return 0;
}
