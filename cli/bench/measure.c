/*
 * Running a pattern's loops. They run in bursts between barriers, so that no loop has to check for
 * its deadline. Between bursts, the ranks choose the length of the next burst and print the
 * progress line.
 */
#include "bench/bench.h"
#include "bench/must.h"

#include <inttypes.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

#define BURST_NS (250 * NS_PER_MS)
#define QUIET_NS (2 * NS_PER_S) /* before the first progress line, and between those in a file */

enum {
    GROWTH = 8,        /* of one burst over the last */
    WARM_UP_SHARE = 8, /* of the time, or of the iterations */
    LATENCY_SHARE = 3  /* of the time, if the rate has a loop of its own */
};

/* How far a loop is to run or has run. In a goal, 0 iterations means to go by time alone. */
struct extent {
    uint64_t iters, ns;
};

struct phase {
    struct bench *bench;
    bench_loop *loop;
    struct extent last; /* the latest burst */
};

static uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static void choose_peers(struct bench *bench, int first, int end)
{
    bench->peers = must_calloc(end - first, sizeof *bench->peers);
    for (int rank = first; rank < end; rank++) {
        struct peer *peer = &bench->peers[bench->peer_count++];
        *peer = (struct peer){.ep = team_ep(bench->team, rank), .rank = rank};
        vb_ep_set_user(peer->ep, peer);
    }
}

static void assign_role(struct bench *bench)
{
    int rank = bench->team->rank, size = bench->team->size, initiators = 1;
    enum shape shape = bench->plan->pattern->shape;
    if (shape == SHAPE_M_TO_N)
        initiators = bench->plan->senders ? (int)bench->plan->senders : size / 2;
    bench->is_initiator = shape == SHAPE_PAIRS ? rank % 2 == 0 : rank < initiators;
    bench->paths = shape == SHAPE_PAIRS ? (uint64_t)size / 2
                   : shape == SHAPE_ALL ? (uint64_t)size * (size - 1)
                                        : (uint64_t)initiators * (size - initiators);
    if (shape == SHAPE_PAIRS && (rank ^ 1) < size)
        choose_peers(bench, rank ^ 1, (rank ^ 1) + 1);
    else if (shape == SHAPE_FAN_OUT || shape == SHAPE_FAN_IN || shape == SHAPE_M_TO_N)
        choose_peers(bench, bench->is_initiator ? initiators : 0,
                     bench->is_initiator ? size : initiators);
}

void bench_start(struct bench *bench, const struct plan *plan, const struct team *team)
{
    *bench = (struct bench){
        .plan = plan, .team = team, .latencies = must_calloc(1, sizeof *bench->latencies)};
    assign_role(bench);
}

void bench_finish(struct bench *bench)
{
    free(bench->peers);
    free(bench->latencies);
}

/* Every rank records the slowest rank's time, so that all choose the same next burst. */
static void run_burst(struct phase *phase, uint64_t iters)
{
    const struct team *team = phase->bench->team;
    team_barrier(team);
    uint64_t start_ns = meter_now_ns();
    phase->loop(phase->bench, iters);
    team_barrier(team);
    phase->last = (struct extent){iters, team_max(team, meter_now_ns() - start_ns + 1)};
}

static uint64_t next_burst(const struct phase *phase, struct extent done, struct extent goal)
{
    if (!phase->last.iters)
        return 1;
    double fitting = (double)phase->last.iters * (double)min_u64(goal.ns - done.ns, BURST_NS) /
                     (double)phase->last.ns;
    uint64_t iters = min_u64((uint64_t)fitting + 1, phase->last.iters * GROWTH);
    return goal.iters ? min_u64(iters, goal.iters - done.iters) : iters;
}

static void show_progress(const struct phase *phase, struct extent done, struct extent goal)
{
    const struct bench *bench = phase->bench;
    bool redraws = isatty(STDERR_FILENO);
    if (!redraws && done.ns / QUIET_NS == (done.ns - phase->last.ns) / QUIET_NS)
        return;
    double share =
        goal.iters ? (double)done.iters / (double)goal.iters : (double)done.ns / (double)goal.ns;
    fprintf(stderr, "%s%s, %zu bytes: %.0f%%, %" PRIu64 " iterations in %.0f s%s",
            redraws ? "\r" : "", bench->plan->pattern->name, bench->size,
            share < 1 ? 100 * share : 100, done.iters, (double)done.ns / NS_PER_S,
            redraws ? "\033[K" : "\n");
}

static struct extent run_until(struct phase *phase, struct extent goal)
{
    struct extent done = {0};
    bool is_long = false;
    /* Skip the last tenth of the time: a very short burst would mostly measure the barriers. */
    while (done.ns <= goal.ns - goal.ns / 10 && (!goal.iters || done.iters < goal.iters)) {
        run_burst(phase, next_burst(phase, done, goal));
        done.iters += phase->last.iters;
        done.ns += phase->last.ns;
        is_long = done.ns >= QUIET_NS && phase->bench->team->rank == 0;
        if (is_long)
            show_progress(phase, done, goal);
    }
    if (is_long && isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr);
    return done;
}

/*
 * The scheduler puts a process on the CPU of the one that woke it, where the two cannot run in
 * parallel. Move the odd rank of each pair to another CPU.
 */
static void leave_partners_cpu(const struct team *team)
{
    int cpu = sched_getcpu();
    const uint64_t *cpus = team_gather(team, cpu);
    cpu_set_t allowed, others;
    if (team->rank % 2 == 0 || cpu < 0 || cpus[team->rank - 1] != (uint64_t)cpu ||
        sched_getaffinity(0, sizeof allowed, &allowed) < 0 || CPU_COUNT(&allowed) < team->size)
        return;
    others = allowed;
    CPU_CLR(cpu, &others);
    if (sched_setaffinity(0, sizeof others, &others) == 0)
        sched_setaffinity(0, sizeof allowed, &allowed);
}

static struct extent run_phase(struct bench *bench, bench_loop *loop, struct extent goal)
{
    struct phase phase = {bench, loop, {0}};
    uint64_t warm_up_ns = min_u64(bench->plan->time_ms * NS_PER_MS / WARM_UP_SHARE, BURST_NS);
    /* The first burst includes connection setup, so its time is not used to size the next. */
    run_burst(&phase, bench->plan->pattern->shape == SHAPE_ROOTED ? bench->team->size : 1);
    phase.last.iters = 0;
    leave_partners_cpu(bench->team);
    run_until(&phase,
              (struct extent){(goal.iters + WARM_UP_SHARE - 1) / WARM_UP_SHARE, warm_up_ns});
    if (loop == bench->plan->pattern->timed)
        memset(bench->latencies, 0, sizeof *bench->latencies);
    return run_until(&phase, goal);
}

struct result *add_result(const struct bench *bench, struct measurements *measurements,
                          uint64_t iters, uint64_t elapsed_ns)
{
    static const double fractions[PERCENTILE_COUNT] = {0, 0.5, 0.9, 0.99, 0.999, 1};
    const struct pattern *pattern = bench->plan->pattern;
    const struct histogram *latencies = bench->latencies;
    double slowdown = report_slow_motion() ? report_slow_motion() : 1;
    double ns_per_us = slowdown * NS_PER_US * (pattern->is_round_trip ? 2 : 1);
    double messages =
        (double)bench->paths * (pattern->is_round_trip && !pattern->pipelined ? 2 : 1);
    if (pattern->is_list)
        messages *= (double)bench->slots;

    struct result *result = &measurements->results[measurements->result_count++];
    *result = (struct result){.size = bench->size, .iters = iters, .memory = bench->memory};
    result->seconds = (double)elapsed_ns / NS_PER_S / slowdown;
    result->messages_per_s = (double)iters * messages / result->seconds;
    if (latencies->count)
        result->mean_us = (double)latencies->total_ns / (double)latencies->count / ns_per_us;
    for (int i = 0; i < PERCENTILE_COUNT; i++)
        result->latency_us[i] =
            (double)histogram_percentile_ns(latencies, fractions[i]) / ns_per_us;
    return result;
}

void add_figure(struct measurements *measurements, const char *key, const char *label, double value)
{
    measurements->figures[measurements->figure_count++] = (struct figure){key, label, value};
}

void measure_sizes(struct bench *bench, struct measurements *measurements)
{
    const struct plan *plan = bench->plan;
    const struct pattern *pattern = plan->pattern;
    uint64_t time_ns = plan->time_ms * NS_PER_MS;
    struct extent goal = {plan->iters, plan->iters ? UINT64_MAX : time_ns};
    for (unsigned i = 0; i < plan->size_count; i++) {
        buffers_make(bench, plan->sizes[i]);
        if (pattern->pipelined)
            run_phase(bench, pattern->timed, (struct extent){goal.iters, time_ns / LATENCY_SHARE});
        struct extent done =
            run_phase(bench, pattern->pipelined ? pattern->pipelined : pattern->timed, goal);
        add_result(bench, measurements, done.iters, done.ns);
        buffers_free(bench);
    }
}
