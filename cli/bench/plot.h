/* An SVG picture of latency and bandwidth against message size. */
#ifndef CLI_BENCH_PLOT_H
#define CLI_BENCH_PLOT_H

#include <stdint.h>
#include <stdio.h>

enum plot_panel {
    PLOT_LATENCY_US,
    PLOT_BYTES_PER_S,
    PLOT_PANELS
};

struct plot_point {
    const char *series; /* the points of one series are neighbours, and are joined in order */
    uint64_t size;
    double values[PLOT_PANELS]; /* those that are not positive are left out */
};

void plot_write(FILE *file, const char *title, const struct plot_point *points, unsigned count);

/* "4K": @size in the largest unit that divides it. */
struct plot_label {
    char text[24];
} plot_size_label(uint64_t size);

#endif
