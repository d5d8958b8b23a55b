/*
 * A 2-D heat solver: each step exchanges halos while it computes the interior, and then sums the
 * residual over all ranks. heat_mpi.c is the same program for MPI.
 *
 *     verbena run --native -n 6 -- ./heat
 */
#include "heat.h"

#include <verbena.h>

static void must(int rc)
{
    if (rc < 0)
        errx(1, "%s", vb_error());
}

int main(void)
{
    vb_ctx *ctx;
    vb_group *group;
    must(vb_open(NULL, &ctx));
    must(vb_group_join(ctx, NULL, &group));

    /* Arrange the ranks in a grid that is as nearly square as can be. */
    int rank = vb_group_rank(group), size = vb_group_size(group), rows = 1;
    while (rows * rows < size || size % rows)
        rows++;
    int cols = size / rows, col = rank % cols, first = rank - col;
    int neighbour[SIDES] = {(rank + size - cols) % size, (rank + cols) % size,
                            first + (col + cols - 1) % cols, first + (col + 1) % cols};

    static struct tile tile;
    tile_init(&tile, rows, cols, rank / cols, col);
    double residual = 1;
    int step = 0;
    for (; step < STEPS_MAX && residual > TOLERANCE; step++) {
        /* Two sides may have the same neighbour, so the tag says which edge this is. */
        for (int side = 0; side < SIDES; side++) {
            must(vb_group_recv(group, neighbour[side], tile.halo[side], sizeof tile.halo[side],
                               NULL, VB_OP(.flags = VB_ASYNC | VB_QUIET, .tag = side ^ 1)));
            must(vb_group_send(group, neighbour[side], tile.edge[side],
                               tile.len[side] * sizeof(double),
                               VB_OP(.flags = VB_ASYNC | VB_QUIET, .tag = side)));
        }
        tile_update_interior(&tile);
        must(vb_group_flush(group, NULL));
        tile_update_border(&tile);
        tile_advance(&tile);
        must(vb_all_reduce(group, &tile.residual, &residual, 1, VB_FLOAT64, VB_SUM, NULL));
    }
    if (rank == 0)
        printf("%d steps, residual %.15g\n", step, residual);
    must(vb_close(ctx));
}
