/*
 * --isolated: time single collective calls, each from a start that all ranks share to the end of
 * the last. Back to back, a rank that is done early begins the next call, which hides latency.
 */
#include "bench/bench.h"
#include "bench/must.h"

#include <errno.h>
#include <string.h>

#define MARGIN_NS (2 * NS_PER_MS)

static void require_one_clock(const struct team *team)
{
    char own[40] = "", first[sizeof own];
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    bool is_known = file && fgets(own, sizeof own, file);
    if (file)
        fclose(file);
    memcpy(first, own, sizeof own);
    team_broadcast(team, 0, first, sizeof first);
    if (team_max(team, !is_known || memcmp(own, first, sizeof own) != 0))
        DIE("--isolated needs ranks that share a clock; run them on one machine");
}

/* How far ahead to set a start, so that every rank hears of it in time. */
static uint64_t measure_lead_ns(const struct team *team)
{
    uint64_t last_entry_ns = team_max(team, meter_now_ns());
    return 2 * (team_max(team, meter_now_ns()) - last_entry_ns) + MARGIN_NS;
}

static void sleep_until(uint64_t ns)
{
    const struct timespec due = {.tv_sec = ns / NS_PER_S, .tv_nsec = ns % NS_PER_S};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL) == EINTR)
        continue;
}

/* The last rank is always the root, so that one call makes every connection. */
static void call_once(struct bench *bench)
{
    bench->op_count += bench->team->size - 1;
    bench->plan->pattern->timed(bench, 1);
}

static void warm_up(struct bench *bench)
{
    const struct plan *plan = bench->plan;
    struct plan verified = *plan;
    verified.verify = true;
    bench->plan = &verified;
    call_once(bench);
    bench->plan = plan;
}

static void measure_size(struct bench *bench, struct measurements *measurements)
{
    const struct plan *plan = bench->plan;
    warm_up(bench);
    struct histogram *calls = must_calloc(1, sizeof *calls);
    uint64_t lead_ns = measure_lead_ns(bench->team),
             first_ns = team_max(bench->team, meter_now_ns());
    for (uint64_t end_ns = first_ns; plan->iters ? calls->count < plan->iters
                                                 : end_ns - first_ns < plan->time_ms * NS_PER_MS;) {
        uint64_t start_ns = end_ns + lead_ns;
        sleep_until(start_ns);
        call_once(bench);
        end_ns = team_max(bench->team, meter_now_ns());
        histogram_add(calls, end_ns - start_ns);
    }
    free(bench->latencies);
    bench->latencies = calls;
    add_result(bench, measurements, calls->count, calls->total_ns);
}

void isolated_run(struct bench *bench, struct measurements *measurements)
{
    require_one_clock(bench->team);
    for (unsigned i = 0; i < bench->plan->size_count; i++) {
        buffers_make(bench, bench->plan->sizes[i]);
        measure_size(bench, measurements);
        buffers_free(bench);
    }
}
