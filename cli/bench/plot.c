#include "bench/plot.h"

#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <string.h>

enum {
    WIDTH = 960,
    TOP = 64,
    MARGIN = 64,
    PANEL_WIDTH = 396,
    PANEL_HEIGHT = 280,
    LEGEND_TOP = TOP + PANEL_HEIGHT + 62,
    LEGEND_COLUMNS = 3,
    LEGEND_LINE = 20,
    MOST_SIZE_LABELS = 10
};

/* Okabe and Ito's colours, which people with colour blindness can tell apart. */
static const char *const colours[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                      "#e69f00", "#56b4e9", "#000000"};

static const struct {
    const char *name;
    double unit;
} axes[PLOT_PANELS] = {{"Latency, microseconds", 1}, {"Bandwidth, GB/s", 1e9}};

/* Both axes are logarithmic: sizes in doublings, values in decades. */
struct panel {
    FILE *file;
    enum plot_panel which;
    double left, x_min, x_max, y_min, y_max;
};

struct plot_label plot_size_label(uint64_t size)
{
    static const char *const units[] = {"", "K", "M", "G"};
    struct plot_label label;
    unsigned unit = 0;
    for (; size && size % 1024 == 0 && unit + 1 < sizeof units / sizeof *units; unit++)
        size /= 1024;
    snprintf(label.text, sizeof label.text, "%" PRIu64 "%s", size, units[unit]);
    return label;
}

static void write_text(FILE *file, double x, double y, const char *style, const char *text)
{
    fprintf(file, "<text x=\"%.1f\" y=\"%.1f\" %s>", x, y, style);
    for (; *text; text++)
        if (strchr("<>&", *text))
            fprintf(file, "&#%d;", *text);
        else
            fputc(*text >= ' ' && *text <= '~' ? *text : '?', file);
    fputs("</text>\n", file);
}

static double doublings(uint64_t size)
{
    return size ? log2((double)size) : -1;
}

static double decades(const struct panel *panel, const struct plot_point *point)
{
    return log10(point->values[panel->which] / axes[panel->which].unit);
}

static double x_of(const struct panel *panel, double x)
{
    return panel->left + PANEL_WIDTH * (x - panel->x_min) / (panel->x_max - panel->x_min);
}

static double y_of(const struct panel *panel, double y)
{
    return TOP + PANEL_HEIGHT * (panel->y_max - y) / (panel->y_max - panel->y_min);
}

static bool is_shown(const struct panel *panel, const struct plot_point *point)
{
    return point->values[panel->which] > 0;
}

static void fit(struct panel *panel, const struct plot_point *points, unsigned count)
{
    panel->x_min = panel->y_min = INFINITY;
    panel->x_max = panel->y_max = -INFINITY;
    for (const struct plot_point *point = points; point < points + count; point++) {
        panel->x_min = fmin(panel->x_min, floor(doublings(point->size)));
        panel->x_max = fmax(panel->x_max, ceil(doublings(point->size)));
        if (is_shown(panel, point)) {
            panel->y_min = fmin(panel->y_min, floor(decades(panel, point)));
            panel->y_max = fmax(panel->y_max, ceil(decades(panel, point)));
        }
    }
    panel->x_min = isinf(panel->x_min) ? 0 : panel->x_min;
    panel->y_min = isinf(panel->y_min) ? 0 : panel->y_min;
    panel->x_max = fmax(panel->x_max, panel->x_min + 1);
    panel->y_max = fmax(panel->y_max, panel->y_min + 1);
}

static void write_grid(const struct panel *panel)
{
    static const char line[] = "stroke=\"#ddd\"/>\n", centred[] = "text-anchor=\"middle\"";
    FILE *file = panel->file;
    int step = (int)(panel->x_max - panel->x_min) / MOST_SIZE_LABELS + 1;
    for (int x = (int)panel->x_max; x >= (int)panel->x_min; x -= step) {
        fprintf(file, "<path d=\"M%.1f %dv%d\" %s", x_of(panel, x), TOP, PANEL_HEIGHT, line);
        write_text(file, x_of(panel, x), TOP + PANEL_HEIGHT + 16, centred,
                   plot_size_label(x < 0 ? 0 : 1ULL << x).text);
    }
    for (int y = (int)panel->y_min; y <= (int)panel->y_max; y++) {
        char label[32];
        snprintf(label, sizeof label, "%g", pow(10, y));
        fprintf(file, "<path d=\"M%.1f %.1fh%d\" %s", panel->left, y_of(panel, y), PANEL_WIDTH,
                line);
        write_text(file, panel->left - 6, y_of(panel, y) + 4, "text-anchor=\"end\"", label);
    }
    double middle = panel->left + PANEL_WIDTH / 2.0;
    write_text(file, middle, TOP - 10, centred, axes[panel->which].name);
    write_text(file, middle, TOP + PANEL_HEIGHT + 34, centred, "Bytes in a message");
}

static void write_series(const struct panel *panel, const struct plot_point *point,
                         const struct plot_point *end, const char *colour)
{
    /* The second path has strokes of no length, whose round ends make the dots. */
    for (int dots = 0; dots < 2; dots++) {
        const char *move = "M";
        fputs("<path d=\"", panel->file);
        for (const struct plot_point *at = point; at < end; at++)
            if (is_shown(panel, at)) {
                fprintf(panel->file, "%s%.1f %.1f%s", move, x_of(panel, doublings(at->size)),
                        y_of(panel, decades(panel, at)), dots ? "h0" : "");
                move = dots ? "M" : "L";
            }
        fprintf(panel->file,
                "\" fill=\"none\" stroke=\"%s\" stroke-width=\"%d\" stroke-linecap=\"round\"/>\n",
                colour, dots ? 5 : 2);
    }
}

static void write_legend(FILE *file, unsigned index, const char *name, const char *colour)
{
    unsigned x = MARGIN + index % LEGEND_COLUMNS * ((WIDTH - MARGIN) / LEGEND_COLUMNS);
    unsigned y = LEGEND_TOP + index / LEGEND_COLUMNS * LEGEND_LINE;
    fprintf(file, "<path d=\"M%u %uh20\" stroke=\"%s\" stroke-width=\"3\"/>\n", x, y - 4, colour);
    write_text(file, x + 26, y, "text-anchor=\"start\"", name);
}

static const struct plot_point *series_end(const struct plot_point *first,
                                           const struct plot_point *end)
{
    const struct plot_point *at = first;
    while (at < end && strcmp(at->series, first->series) == 0)
        at++;
    return at;
}

void plot_write(FILE *file, const char *title, const struct plot_point *points, unsigned count)
{
    const struct plot_point *end = points + count;
    unsigned series = 0;
    for (const struct plot_point *at = points; at < end; at = series_end(at, end))
        series++;
    unsigned height = LEGEND_TOP + (series + LEGEND_COLUMNS - 1) / LEGEND_COLUMNS * LEGEND_LINE;
    fprintf(file,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" "
            "viewBox=\"0 0 %d %u\" font-family=\"sans-serif\" font-size=\"12\">\n"
            "<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n",
            WIDTH, height, WIDTH, height);
    write_text(file, WIDTH / 2.0, 26, "text-anchor=\"middle\" font-size=\"16\"", title);
    for (enum plot_panel which = 0; which < PLOT_PANELS; which++) {
        struct panel panel = {.file = file, .which = which, .left = MARGIN + which * WIDTH / 2.0};
        fit(&panel, points, count);
        write_grid(&panel);
        series = 0;
        for (const struct plot_point *at = points; at < end; at = series_end(at, end), series++) {
            const char *colour = colours[series % (sizeof colours / sizeof *colours)];
            write_series(&panel, at, series_end(at, end), colour);
            if (which == 0)
                write_legend(file, series, at->series, colour);
        }
    }
    fputs("</svg>\n", file);
}
