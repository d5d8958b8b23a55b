/* What the parts of `verbena bench` share: patterns, a rank's state, and results. */
#ifndef CLI_BENCH_BENCH_H
#define CLI_BENCH_BENCH_H

#include "bench/meter.h"
#include "bench/plan.h"
#include "bench/team.h"

/* Who talks to whom. Rank 0 is always among the leaders, which begin each exchange. */
enum shape {
    SHAPE_PAIRS,   /* each even rank leads the next one */
    SHAPE_FAN_OUT, /* rank 0 leads all others */
    SHAPE_FAN_IN,  /* the same, but the stream flows to it */
    SHAPE_M_TO_N,  /* each of the first ranks leads each of the rest */
    SHAPE_ROOTED,  /* a collective between one rank and all */
    SHAPE_ALL      /* each with each */
};

struct peer {
    vb_ep *ep;
    int rank;
    uint64_t sent, received; /* messages that were verified */
};

struct bench {
    const struct plan *plan;
    const struct team *team;
    struct peer *peers; /* none for collectives, or for the odd rank out */
    int peer_count;
    bool leads;
    uint64_t paths; /* the messages of one iteration, over all ranks */
    uint64_t turn;  /* collectives and one-sided operations done so far */
    struct histogram *latencies;

    /* The buffers for one size: a region that holds @out, then @in. */
    size_t size;
    uint64_t slots; /* messages that each can hold */
    uint8_t *out, *in;
    size_t region_bytes;
    enum memory_kind memory;
    vb_mem *region;
    vb_mem *mem; /* what operations name: the region, unless it counts as unregistered */
    uint8_t peer_key[VB_KEY_MAX];
};

enum percentile {
    PERCENTILE_MIN,
    PERCENTILE_50,
    PERCENTILE_90,
    PERCENTILE_99,
    PERCENTILE_999,
    PERCENTILE_MAX,
    PERCENTILE_COUNT
};

/* One size. Only rank 0 knows the latencies. */
struct result {
    char setting[48]; /* what `tune` tried; otherwise empty */
    uint64_t size, iters;
    enum memory_kind memory;
    double seconds, messages_per_s, mean_us, latency_us[PERCENTILE_COUNT];
};

/* A figure that belongs to the whole run. */
struct figure {
    const char *key, *words;
    double value;
};

struct findings {
    char method[16];
    struct result results[4 * PLAN_MAX_SIZES];
    struct figure figures[8];
    unsigned result_count, figure_count;
};

/* All ranks run a loop together. Each ends with its buffers free. */
typedef void bench_loop(struct bench *bench, uint64_t iters);

struct pattern {
    const char *name, *summary;
    const char *latency; /* what its latency is the time of */
    const char *sizes;   /* the default */
    void (*run)(struct bench *bench, struct findings *findings);
    bench_loop *timed; /* one at a time, adding to the histogram */
    bench_loop *piped; /* as many at once as the library takes; NULL to rate the first */
    enum shape shape;
    uint32_t rights; /* what the peer does to the region: VB_MEM_PUT and so on */
    bool halves;     /* a sample is a round trip, and is reported as one way */
    bool wide_out;   /* @out holds a message for each rank */
    bool wide_in;    /* and so does @in */
    bool has_fixed_size, needs_job;
};

extern const struct pattern patterns[]; /* the last has no name */

/* measure.c */
void bench_start(struct bench *bench, const struct plan *plan, const struct team *team);
void bench_finish(struct bench *bench);
void measure_sizes(struct bench *bench, struct findings *findings);
struct result *add_result(const struct bench *bench, struct findings *findings, uint64_t iters,
                          uint64_t elapsed_ns);
void add_figure(struct findings *findings, const char *key, const char *words, double value);

/* buffers.c */
void buffers_make(struct bench *bench, size_t size);
void buffers_free(struct bench *bench);
void buffers_check(const struct bench *bench, const void *bytes, int from, uint64_t seed);
void buffers_check_length(const struct bench *bench, size_t len, int from);

/* messages.c */
bench_loop messages_round_trips, messages_stream, messages_wake;
void messages_run_wake(struct bench *bench, struct findings *findings);
void messages_wait_for_room(const struct bench *bench);

/* one_sided.c */
bench_loop one_sided_timed, one_sided_piped;

/* collectives.c */
bench_loop collective_broadcast, collective_gather, collective_all_to_all, collective_barrier;

/* connections.c */
void connections_run(struct bench *bench, struct findings *findings);
void connections_add_idle(struct bench *bench, struct findings *findings);

/* tune.c */
void tune_run(struct bench *bench, struct findings *findings);

/* output.c; each returns an exit status */
int output_text(const struct bench *bench, const struct findings *findings);
int output_json(const struct bench *bench, const struct findings *findings);
int output_plot(const struct bench *bench, const struct findings *findings, const char *path);

#endif
