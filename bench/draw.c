/*
 * Draw lines of "SERIES<tab>SIZE<tab>LATENCY_US<tab>BYTES_PER_S" as SVG.
 *
 * usage: bench_draw TITLE <points >plot.svg
 */
#include "bench/plot.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_POINTS = 1024,
    LINE_BYTES = 256
};

int main(int argc, char **argv)
{
    static char lines[MAX_POINTS][LINE_BYTES];
    static struct plot_point points[MAX_POINTS];
    unsigned count = 0;
    for (; count < MAX_POINTS && fgets(lines[count], LINE_BYTES, stdin); count++) {
        char *rest = lines[count];
        points[count].series = strsep(&rest, "\t");
        if (!rest)
            return 2;
        points[count].size = strtoull(rest, &rest, 10);
        for (int panel = 0; panel < PLOT_PANELS; panel++)
            points[count].values[panel] = strtod(rest, &rest);
    }
    if (argc != 2)
        return 2;
    plot_write(stdout, argv[1], points, count);
    return fflush(stdout) != 0;
}
