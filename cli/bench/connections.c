/*
 * What connections cost: the `connect` pattern, and --idle. The connections stay open until the
 * end.
 */
#include "bench/bench.h"
#include "bench/must.h"
#include "bench/payload.h"

enum {
    DEFAULT_CONNECTIONS = 100,
    UNFLUSHED_MESSAGES = 4 /* per idle connection, as a real program would leave */
};

static void send_first(const struct bench *bench, vb_ep *ep)
{
    must(vb_send(ep, bench->out, bench->size,
                 VB_OP(.flags = VB_ASYNC | VB_QUIET, .mem = bench->mem)));
}

static void receive_first(const struct bench *bench, vb_ep *ep, int from)
{
    size_t len;
    must(vb_recv(ep, bench->in, bench->size, &len, VB_OP(.mem = bench->mem)));
    buffers_check_length(bench, len, from);
    if (bench->plan->verify)
        buffers_check(bench, bench->in, from, payload_seed(from, from, 0));
}

static void make_first_message(struct bench *bench, size_t size)
{
    buffers_make(bench, size);
    payload_fill(bench->out, size, payload_seed(bench->team->rank, bench->team->rank, 0));
}

/* Ranks 0 and 1 connect @count times, one after another. Returns how long that took. */
static uint64_t connect_serially(const struct bench *bench, const struct connector *connector,
                                 uint64_t count, int unflushed)
{
    int rank = bench->team->rank;
    uint64_t start_ns = meter_now_ns(), mark_ns = start_ns;
    for (uint64_t i = 0; i < count && rank < 2; i++) {
        vb_ep *ep = connector_new_ep(connector);
        send_first(bench, ep);
        receive_first(bench, ep, !rank);
        must(vb_flush(ep, NULL));
        for (int message = 0; message < unflushed; message++)
            send_first(bench, ep);
        for (int message = 0; message < unflushed; message++)
            receive_first(bench, ep, !rank);
        mark_ns = histogram_lap(bench->latencies, mark_ns);
    }
    return team_max(bench->team, mark_ns - start_ns);
}

/*
 * Each rank starts all its connections at once; its sample is its total time divided by its peers.
 */
static uint64_t connect_all(const struct bench *bench, uint64_t start_ns)
{
    const struct team *team = bench->team;
    int size = team->size;
    for (int step = 1; step < size; step++)
        send_first(bench, team_ep(team, (team->rank + step) % size));
    for (int step = 1; step < size; step++) {
        int from = (team->rank + size - step) % size;
        receive_first(bench, team_ep(team, from), from);
    }
    for (int step = 1; step < size; step++)
        must(vb_flush(team_ep(team, (team->rank + step) % size), NULL));

    uint64_t elapsed_ns = meter_now_ns() - start_ns;
    const uint64_t *each_ns = team_gather(team, elapsed_ns / (size - 1));
    for (int rank = 0; rank < size; rank++)
        histogram_add(bench->latencies, each_ns[rank]);
    return team_max(team, elapsed_ns);
}

void connections_run(struct bench *bench, struct measurements *measurements)
{
    const struct team *team = bench->team;
    uint64_t start_ns = meter_now_ns(); /* making buffers takes a collective, which connects some */
    uint64_t iters = team->group          ? 1
                     : bench->plan->iters ? bench->plan->iters
                                          : DEFAULT_CONNECTIONS;
    make_first_message(bench, bench->plan->sizes[0]);
    add_result(bench, measurements, iters,
               team->group ? connect_all(bench, start_ns)
                           : connect_serially(bench, &team->connector, iters, 0));
    add_figure(measurements, "connections", "connections", (double)(iters * bench->paths) / 2);
    add_figure(measurements, "memory_bytes", "bytes of memory in all processes",
               (double)team_sum(team, meter_memory_bytes()));
    buffers_free(bench);
}

void connections_add_idle(struct bench *bench, struct measurements *measurements)
{
    const struct team *team = bench->team;
    double count = (double)bench->plan->idle;
    struct connector connector =
        team->group ? team_make_connector(team, team->ctx) : team->connector;
    make_first_message(bench, sizeof(uint64_t));
    double before = (double)team_sum(team, meter_memory_bytes());
    uint64_t elapsed_ns =
        connect_serially(bench, &connector, bench->plan->idle, UNFLUSHED_MESSAGES);
    double growth = (double)team_sum(team, meter_memory_bytes()) - before;
    add_figure(measurements, "idle_connections", "idle connections", count);
    add_figure(measurements, "idle_connect_us", "microseconds to make each",
               (double)elapsed_ns / NS_PER_US / count);
    add_figure(measurements, "idle_peer_bytes", "bytes of memory for each, at one end",
               growth / count / 2);
    buffers_free(bench);
}
