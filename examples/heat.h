/*
 * The arithmetic that heat.c and heat_mpi.c share, with no communication. A hot disc cools on a
 * square plate whose opposite edges are joined, and each rank has one tile of the plate.
 */
#ifndef HEAT_H
#define HEAT_H

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

enum { PLATE = 96, STEPS_MAX = 1000 };
enum { NORTH, SOUTH, WEST, EAST, SIDES }; /* the opposite of a side is side ^ 1 */
#define TOLERANCE 2e-2

struct tile {
    int height, width, len[SIDES];
    double now[PLATE][PLATE], next[PLATE][PLATE];
    double edge[SIDES][PLATE]; /* its outermost cells, for the neighbour on that side */
    double halo[SIDES][PLATE]; /* and that neighbour's */
    double residual;           /* the sum of the squared changes in the last step */
};

static void tile_advance(struct tile *tile)
{
    int last_y = tile->height - 1, last_x = tile->width - 1;
    tile->residual = 0;
    for (int y = 0; y <= last_y; y++) {
        for (int x = 0; x <= last_x; x++) {
            double change = tile->next[y][x] - tile->now[y][x];
            tile->residual += change * change;
            tile->now[y][x] = tile->next[y][x];
        }
        tile->edge[WEST][y] = tile->now[y][0];
        tile->edge[EAST][y] = tile->now[y][last_x];
    }
    for (int x = 0; x <= last_x; x++) {
        tile->edge[NORTH][x] = tile->now[0][x];
        tile->edge[SOUTH][x] = tile->now[last_y][x];
    }
}

/* The tile at @row and @column, where the plate is cut into @rows by @columns. */
static void tile_init(struct tile *tile, int rows, int columns, int row, int column)
{
    if (rows > PLATE || columns > PLATE)
        errx(1, "%d by %d tiles do not fit %d cells a side", rows, columns, PLATE);
    int top = PLATE * row / rows, left = PLATE * column / columns;
    tile->len[WEST] = tile->len[EAST] = tile->height = PLATE * (row + 1) / rows - top;
    tile->len[NORTH] = tile->len[SOUTH] = tile->width = PLATE * (column + 1) / columns - left;
    for (int y = 0; y < tile->height; y++) {
        for (int x = 0; x < tile->width; x++) {
            int down = top + y - PLATE / 3, across = left + x - PLATE / 4;
            tile->next[y][x] = down * down + across * across < PLATE * PLATE / 16;
        }
    }
    tile_advance(tile);
}

static void tile_update(struct tile *tile, int y, int x)
{
    double north = y > 0 ? tile->now[y - 1][x] : tile->halo[NORTH][x];
    double south = y < tile->height - 1 ? tile->now[y + 1][x] : tile->halo[SOUTH][x];
    double west = x > 0 ? tile->now[y][x - 1] : tile->halo[WEST][y];
    double east = x < tile->width - 1 ? tile->now[y][x + 1] : tile->halo[EAST][y];
    tile->next[y][x] = (tile->now[y][x] + north + south + west + east) / 5;
}

/* The cells that need no halo. */
static void tile_update_interior(struct tile *tile)
{
    for (int y = 1; y < tile->height - 1; y++)
        for (int x = 1; x < tile->width - 1; x++)
            tile_update(tile, y, x);
}

static void tile_update_border(struct tile *tile)
{
    for (int y = 0; y < tile->height; y++) {
        tile_update(tile, y, 0);
        tile_update(tile, y, tile->width - 1);
    }
    for (int x = 0; x < tile->width; x++) {
        tile_update(tile, 0, x);
        tile_update(tile, tile->height - 1, x);
    }
}

#endif
