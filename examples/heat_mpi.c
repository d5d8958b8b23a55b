/*
 * heat.c, written for MPI, whose default error handler ends the job.
 *
 *     mpirun -np 6 ./heat_mpi
 */
#include "heat.h"

#include <mpi.h>

int main(void)
{
    int rank, size, dims[2] = {0, 0}, periods[2] = {1, 1}, coords[2], neighbour[SIDES];
    MPI_Comm grid;
    MPI_Init(NULL, NULL);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    /* Arrange the ranks in a grid that is as nearly square as can be. */
    MPI_Dims_create(size, 2, dims);
    MPI_Cart_create(MPI_COMM_WORLD, 2, dims, periods, 1, &grid);
    MPI_Comm_rank(grid, &rank);
    MPI_Cart_coords(grid, rank, 2, coords);
    MPI_Cart_shift(grid, 0, 1, &neighbour[NORTH], &neighbour[SOUTH]);
    MPI_Cart_shift(grid, 1, 1, &neighbour[WEST], &neighbour[EAST]);

    static struct tile tile;
    tile_init(&tile, dims[0], dims[1], coords[0], coords[1]);
    double residual = 1;
    int step = 0;
    for (; step < STEPS_MAX && residual > TOLERANCE; step++) {
        /* Two sides may have the same neighbour, so the tag says which edge this is. */
        MPI_Request requests[2 * SIDES];
        for (int side = 0; side < SIDES; side++) {
            MPI_Irecv(tile.halo[side], tile.len[side], MPI_DOUBLE, neighbour[side], side ^ 1, grid,
                      &requests[side]);
            MPI_Isend(tile.edge[side], tile.len[side], MPI_DOUBLE, neighbour[side], side, grid,
                      &requests[SIDES + side]);
        }
        tile_update_interior(&tile);
        MPI_Waitall(2 * SIDES, requests, MPI_STATUSES_IGNORE);
        tile_update_border(&tile);
        tile_advance(&tile);
        MPI_Allreduce(&tile.residual, &residual, 1, MPI_DOUBLE, MPI_SUM, grid);
    }
    if (rank == 0)
        printf("%d steps, residual %.15g\n", step, residual);
    MPI_Comm_free(&grid);
    MPI_Finalize();
}
