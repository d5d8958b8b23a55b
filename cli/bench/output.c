/* A benchmark's measurements as a table, as JSON and as a plot. */
#include "bench/bench.h"
#include "bench/must.h"
#include "bench/plot.h"
#include "rails.h"

#include <errno.h>
#include <math.h>
#include <string.h>

static const struct {
    const char *key, *heading;
} percentiles[PERCENTILE_COUNT] = {{"latency_min_us", "min"},    {"latency_us", "median"},
                                   {"latency_p90_us", "90%"},    {"latency_p99_us", "99%"},
                                   {"latency_p999_us", "99.9%"}, {"latency_max_us", "max"}};

static double bytes_per_s(const struct result *result)
{
    return result->messages_per_s * (double)result->size;
}

static void write_title(const struct bench *bench, const struct measurements *measurements,
                        char title[160])
{
    const char *where = report_slow_motion() ? ", modelled by the software fabric (not a card)"
                        : report_on_fabric() ? ", on the software fabric (not a card)"
                                             : "";
    snprintf(title, 160, "%s, %d ranks connected by %s%s", bench->plan->pattern->name,
             bench->team->size, measurements->method, where);
}

/* Three significant digits or more, and never an exponent. */
static void print_number(int width, double value)
{
    int decimals = value >= 100 || value <= 0 ? 0 : value >= 10 ? 1 : value >= 1 ? 2 : 3;
    printf("%*.*f", width, decimals, value);
}

static void print_result(const struct result *result)
{
    printf("%8s", plot_size_label(result->size).text);
    for (int i = 0; i < PERCENTILE_COUNT; i++)
        print_number(9, result->latency_us[i]);
    print_number(12, result->messages_per_s);
    print_number(9, bytes_per_s(result) / 1e6);
    printf("  %s%s%s\n", memory_kind_names[result->memory], *result->setting ? ", " : "",
           result->setting);
}

int output_text(const struct bench *bench, const struct measurements *measurements)
{
    char title[160];
    write_title(bench, measurements, title);
    puts(title);
    rails_print(measurements->rails);
    printf("Latency is the time of %s, in microseconds.\n%s\n%8s",
           bench->plan->isolated ? "one call, from a common start to the last rank's end"
                                 : bench->plan->pattern->latency,
           bench->plan->verify ? "Every byte was verified, and the figures include that work.\n"
                               : "",
           "bytes");
    for (int i = 0; i < PERCENTILE_COUNT; i++)
        printf("%9s", percentiles[i].heading);
    printf("%12s%9s  %s\n", "messages/s", "MB/s", "memory");
    for (unsigned i = 0; i < measurements->result_count; i++)
        print_result(&measurements->results[i]);
    for (unsigned i = 0; i < measurements->figure_count; i++) {
        double value = measurements->figures[i].value;
        fputs(i ? "" : "\n", stdout);
        if (value == floor(value))
            printf("%.0f", value);
        else
            print_number(0, value);
        printf(" %s\n", measurements->figures[i].label);
    }
    return CLI_OK;
}

static json_t *result_json(const struct result *result)
{
    json_t *object =
        json_pack("{s:I, s:s, s:I, s:f, s:f, s:f, s:f}", "size", (json_int_t)result->size, "memory",
                  memory_kind_names[result->memory], "iters", (json_int_t)result->iters, "seconds",
                  result->seconds, "messages_per_s", result->messages_per_s, "bytes_per_s",
                  bytes_per_s(result), "latency_mean_us", result->mean_us);
    for (int i = 0; i < PERCENTILE_COUNT; i++)
        json_object_set_new(object, percentiles[i].key, json_real(result->latency_us[i]));
    if (*result->setting)
        json_object_set_new(object, "setting", json_string(result->setting));
    return object;
}

int output_json(const struct bench *bench, const struct measurements *measurements)
{
    json_t *results = json_array();
    for (unsigned i = 0; i < measurements->result_count; i++)
        json_array_append_new(results, result_json(&measurements->results[i]));
    json_t *report =
        json_pack("{s:s, s:o, s:i, s:b, s:b, s:o}", "pattern", bench->plan->pattern->name, "method",
                  report_string(measurements->method), "ranks", bench->team->size, "verified",
                  bench->plan->verify, "modelled", report_slow_motion() > 0, "results", results);
    json_object_set_new(report, "transport", json_string(measurements->transport));
    json_object_set_new(report, "rails", rails_json(measurements->rails));
    for (unsigned i = 0; i < measurements->figure_count; i++) {
        double value = measurements->figures[i].value;
        json_object_set_new(report, measurements->figures[i].key,
                            value == floor(value) ? json_integer((json_int_t)value)
                                                  : json_real(value));
    }
    return report_json(report);
}

int output_plot(const struct bench *bench, const struct measurements *measurements,
                const char *path)
{
    FILE *file = fopen(path, "we");
    if (!file)
        return cli_fail("cannot write %s: %s", path, strerror(errno));
    struct plot_point *points = must_calloc(measurements->result_count, sizeof *points);
    for (unsigned i = 0; i < measurements->result_count; i++) {
        const struct result *result = &measurements->results[i];
        points[i] = (struct plot_point){*result->setting ? result->setting
                                                         : memory_kind_names[result->memory],
                                        result->size,
                                        {result->latency_us[PERCENTILE_50], bytes_per_s(result)}};
    }
    char title[160];
    write_title(bench, measurements, title);
    plot_write(file, title, points, measurements->result_count);
    free(points);
    bool failed = ferror(file);
    if (fclose(file) != 0 || failed)
        return cli_fail("cannot write %s: %s", path, strerror(errno));
    return CLI_OK;
}
