/*
 * Finding the best zero-copy threshold and stripe size. Both are options of a context, so for each
 * value ranks 0 and 1 open a new context and stream through it.
 */
#include "bench/bench.h"
#include "bench/must.h"
#include "transports.h"

#include <inttypes.h>

enum {
    TRIAL_SHARE = 4, /* of the plan's time */
    LEAST_ZERO_COPY_BYTES = 256,
    LEAST_STRIPE_BYTES = 16 << 10,
    MOST_STRIPE_BYTES = 512 << 10,
    STRIPED_MESSAGE_BYTES = 1 << 20
};

static void stream_in_pair(const struct plan *plan, const struct connector *connector,
                           struct measurements *measurements)
{
    struct team pair;
    struct bench trial;
    char nothing[1];
    if (connector->listener)
        team_accept(&pair, connector, nothing, sizeof nothing);
    else
        team_connect(&pair, connector, "");
    bench_start(&trial, plan, &pair);
    measure_sizes(&trial, measurements);
    team_close(&pair);
    bench_finish(&trial);
}

/* Returns the first of the trial's results, which only ranks 0 and 1 fill in. */
static const struct result *try_options(const struct team *team, const struct plan *plan,
                                        const vb_options *options, const char *setting,
                                        struct measurements *measurements)
{
    unsigned first = measurements->result_count;
    vb_ctx *ctx = NULL;
    const vb_options *in_force;
    must(vb_ctx_query(team->ctx, &in_force));
    vb_options trial = *options;
    trial.transports = in_force->transports;
    if (team->rank < 2)
        must(vb_open(&trial, &ctx));
    struct connector connector = team_make_connector(team, ctx);
    if (ctx)
        stream_in_pair(plan, &connector, measurements);
    for (unsigned i = first; i < measurements->result_count; i++)
        snprintf(measurements->results[i].setting, sizeof measurements->results[i].setting, "%s",
                 setting);
    team_barrier(team);
    return &measurements->results[first];
}

/*
 * Find the threshold that is best over all sizes together, so that one noisy size cannot move it.
 */
static void tune_zero_copy(const struct team *team, const struct plan *plan,
                           struct measurements *measurements)
{
    const struct result *copied =
        try_options(team, plan, VB_OPTIONS(.zero_copy_bytes = UINT32_MAX), "copied", measurements);
    const struct result *zero_copy =
        try_options(team, plan, VB_OPTIONS(.zero_copy_bytes = LEAST_ZERO_COPY_BYTES), "zero-copy",
                    measurements);
    double best_gain = 1, best_bytes = UINT32_MAX;
    for (unsigned from = 0; from < plan->size_count && team->rank == 0; from++) {
        double gain = 1;
        for (unsigned i = 0; i < plan->size_count; i++)
            if (plan->sizes[i] >= plan->sizes[from])
                gain *= zero_copy[i].messages_per_s / copied[i].messages_per_s;
        if (gain > best_gain && plan->sizes[from] >= LEAST_ZERO_COPY_BYTES) {
            best_gain = gain;
            best_bytes = (double)plan->sizes[from];
        }
    }
    add_figure(measurements, "zero_copy_bytes", "is the best VERBENA_ZERO_COPY_BYTES", best_bytes);
}

static void tune_stripes(const struct team *team, struct plan *plan,
                         struct measurements *measurements)
{
    double best_rate = 0, best_bytes = 0;
    plan->sizes[0] = STRIPED_MESSAGE_BYTES;
    plan->size_count = 1;
    for (uint32_t bytes = LEAST_STRIPE_BYTES; bytes <= MOST_STRIPE_BYTES; bytes *= 2) {
        char setting[32];
        snprintf(setting, sizeof setting, "stripes of %" PRIu32 "K", bytes >> 10);
        const struct result *result =
            try_options(team, plan, VB_OPTIONS(.stripe_bytes = bytes), setting, measurements);
        if (result->messages_per_s > best_rate) {
            best_rate = result->messages_per_s;
            best_bytes = bytes;
        }
    }
    add_figure(measurements, "stripe_bytes", "is the best VERBENA_STRIPE_BYTES", best_bytes);
}

/* Further rails come up only for large transfers, so they cannot be counted yet. */
static bool peer_has_several_ports(const struct bench *bench)
{
    const vb_ep_info *info = NULL;
    if (bench->peer_count) /* Only the end that dialled knows. */
        must(vb_ep_query(bench->peers->ep, &info));
    bool is_rdma = info && transports_rails(info);
    return team_max(bench->team, is_rdma && info->peer_guids[0] && info->peer_guids[1]);
}

void tune_run(struct bench *bench, struct measurements *measurements)
{
    struct plan plan = *bench->plan;
    plan.time_ms = (plan.time_ms + TRIAL_SHARE - 1) / TRIAL_SHARE;
    tune_zero_copy(bench->team, &plan, measurements);
    if (peer_has_several_ports(bench))
        tune_stripes(bench->team, &plan, measurements);
}
