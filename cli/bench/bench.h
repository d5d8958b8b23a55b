/* What the parts of `verbena bench` share: patterns, a rank's state, and results. */
#ifndef CLI_BENCH_BENCH_H
#define CLI_BENCH_BENCH_H

#include "bench/meter.h"
#include "bench/plan.h"
#include "bench/team.h"

/* Which ranks communicate. An initiator begins each exchange, and rank 0 is always an initiator. */
enum shape {
    SHAPE_PAIRS,   /* each even rank initiates to the next rank */
    SHAPE_FAN_OUT, /* rank 0 initiates to all others */
    SHAPE_FAN_IN,  /* the same, but the stream flows to rank 0 */
    SHAPE_M_TO_N,  /* each of the first ranks initiates to each of the rest */
    SHAPE_ROOTED,  /* a collective between one rank and all */
    SHAPE_ALL      /* every rank with every other */
};

struct peer {
    vb_ep *ep;
    int rank;
    uint64_t sent, received; /* messages that were verified */
};

struct bench {
    const struct plan *plan;
    const struct team *team;
    struct peer *peers; /* none for collectives, or for a rank without a partner */
    int peer_count;
    bool is_initiator;
    uint64_t paths;    /* the messages of one iteration, over all ranks */
    uint64_t op_count; /* collectives and one-sided operations done so far */
    struct histogram *latencies;

    /* The buffers for one size: a region that holds @out, then @in. */
    size_t size;
    uint64_t slots; /* messages that each can hold */
    uint8_t *out, *in;
    size_t region_bytes;
    enum memory_kind memory;
    vb_mem *region;
    vb_mem *mem; /* vb_op.mem: the region, or NULL to use the buffers as unregistered */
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

/* The result for one message size. Only rank 0 has the latencies. */
struct result {
    char setting[48]; /* what `tune` tried; otherwise empty */
    uint64_t size, iters;
    enum memory_kind memory;
    double seconds, messages_per_s, mean_us, latency_us[PERCENTILE_COUNT];
};

/* A figure that belongs to the whole run. */
struct figure {
    const char *key, *label;
    double value;
};

struct measurements {
    char transport[8], method[16];
    const vb_rail *rails; /* from rank 0 to rank 1, as the run left them */
    struct result results[4 * PLAN_MAX_SIZES];
    struct figure figures[8];
    unsigned result_count, figure_count;
};

/* All ranks run a loop together. When it returns, no operation still uses the rank's buffers. */
typedef void bench_loop(struct bench *bench, uint64_t iters);

struct pattern {
    const char *name, *summary;
    const char *latency; /* describes what one latency sample measures */
    const char *sizes;   /* the default */
    void (*run)(struct bench *bench, struct measurements *measurements);
    bench_loop *timed;     /* one operation at a time, adding to the histogram */
    bench_loop *pipelined; /* measures the rate; if NULL, the rate comes from @timed */
    enum shape shape;
    uint32_t access;    /* the region's remote access flags: VB_MEM_PUT and so on */
    bool is_round_trip; /* a sample is a round trip, and is reported as one way */
    bool is_stream;     /* @pipelined sends messages one way */
    bool is_list;       /* an iteration is one list, with a piece for each slot */
    bool out_per_rank;  /* @out holds a message for each rank */
    bool in_per_rank;   /* and so does @in */
    bool is_collective, has_fixed_size, needs_job;
};

extern const struct pattern patterns[]; /* the last has no name */

/* measure.c */
void bench_start(struct bench *bench, const struct plan *plan, const struct team *team);
void bench_finish(struct bench *bench);
void measure_sizes(struct bench *bench, struct measurements *measurements);
struct result *add_result(const struct bench *bench, struct measurements *measurements,
                          uint64_t iters, uint64_t elapsed_ns);
void add_figure(struct measurements *measurements, const char *key, const char *label,
                double value);

/* buffers.c */
void buffers_make(struct bench *bench, size_t size);
void buffers_free(struct bench *bench);
void buffers_check(const struct bench *bench, const void *bytes, int from, uint64_t seed);
void buffers_check_length(const struct bench *bench, size_t len, int from);

/* messages.c */
bench_loop messages_round_trips, messages_stream, messages_wake;
void messages_run_wake(struct bench *bench, struct measurements *measurements);
void messages_wait_for_room(const struct bench *bench);

/* one_sided.c */
bench_loop one_sided_timed, one_sided_pipelined, one_sided_lists_timed, one_sided_lists_pipelined;

/* collectives.c */
void collective_run(struct bench *bench, struct measurements *measurements);
bench_loop collective_broadcast, collective_gather, collective_all_gather, collective_all_to_all,
    collective_all_reduce, collective_barrier;

/* isolated.c */
void isolated_run(struct bench *bench, struct measurements *measurements);

/* connections.c */
void connections_run(struct bench *bench, struct measurements *measurements);
void connections_add_idle(struct bench *bench, struct measurements *measurements);

/* tune.c */
void tune_run(struct bench *bench, struct measurements *measurements);

/* output.c; each returns an exit status */
int output_text(const struct bench *bench, const struct measurements *measurements);
int output_json(const struct bench *bench, const struct measurements *measurements);
int output_plot(const struct bench *bench, const struct measurements *measurements,
                const char *path);

#endif
