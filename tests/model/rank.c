/* One rank: a seeded action at each step, collectives between them, and the close. */
#include "rank.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    COLLECTIVES = 5,
};

struct self self;

/* Each rank marks itself before it looks at its peer, so the last to join a cycle would see it. */
bool begin_blocking(int peer)
{
    run->ranks[self.rank].is_blocked = true;
    if (!run->ranks[peer].is_blocked || model->ranks[peer].is_dead)
        return true;
    end_blocking();
    return false;
}

void end_blocking(void)
{
    run->ranks[self.rank].is_blocked = false;
}

/* A barrier that keeps polling, so that no rank enters a collective while another is blocked. */
static void barrier(void)
{
    unsigned count = ++run->ranks[self.rank].barriers;
    note("waits for the others, at barrier %u", count);
    for (int rank = 0; rank < model->size; rank++)
        while (run->ranks[rank].barriers < count && !model->ranks[rank].is_dead)
            serve(1);
}

static enum kind pick_kind(void)
{
    static const enum kind kinds[] = {SEND, SEND, SEND, RECV,      RECV,         PUT,   PUT,
                                      PUT,  PUT,  GET,  FETCH_ADD, COMPARE_SWAP, FLUSH, FLUSH};
    return kinds[pick(COUNT(kinds))];
}

static void transfer(enum variant variant)
{
    struct endpoint *endpoint = pick_endpoint();
    if (endpoint && (variant == USUAL || !endpoint->is_groups || self.may_fail_group_endpoints))
        transfer_start(endpoint, pick_kind(), variant);
}

static void transfer_usual(void)
{
    transfer(USUAL);
}

static void transfer_wrong(void)
{
    transfer(WRONG);
}

static void transfer_timed(void)
{
    transfer(TIMED);
}

static void close_one(void)
{
    struct endpoint *endpoint = pick_endpoint();
    if (endpoint && !endpoint->is_groups)
        endpoint_close(endpoint);
}

static void pause_one(void)
{
    struct endpoint *endpoint = pick_endpoint();
    if (endpoint)
        endpoint_pause(endpoint);
}

/* Work outside the library, while peers' puts and messages come in. */
static void compute(void)
{
    usleep(pick(3000));
}

static struct action {
    void (*act)(void);
    unsigned weight;
    const char *name; /* of one that may be left out */
} actions[] = {
    {transfer_usual, 640, NULL},   {cell_overwrite, 160, NULL},   {close_one, 20, NULL},
    {transfer_wrong, 25, "wrong"}, {transfer_timed, 20, "timed"}, {endpoint_dial, 20, "dial"},
    {pause_one, 10, "pause"},      {compute, 20, "compute"},      {buffers_free_region, 60, "free"},
    {fork_and_check, 2, "fork"},
};

/* Each seed leaves some things out, since one may hide what another would find. */
static bool is_left_out(const char *name)
{
    const char *list = getenv("MODEL_WITHOUT");
    return one_in(5) || (list && strstr(list, name));
}

static unsigned choose_actions(void)
{
    unsigned total = 0;
    random_start(run->seed, RANKS_MAX, 1);
    self.may_fail_group_endpoints = one_in(4);
    self.has_quiet_receives = !is_left_out("quiet");
    for (struct action *action = actions; action < actions + COUNT(actions); action++) {
        if (action->name && is_left_out(action->name))
            action->weight = 0;
        total += action->weight;
    }
    return total;
}

/* Each step reseeds, so that timing in one step does not change the choices of the next. */
static void take_step(unsigned step, unsigned total_weight)
{
    random_start(run->seed, self.rank, step);
    bool polls = !one_in(3);
    int timeout_ms = one_in(5) ? 1 : one_in(8) ? VB_ARM : 0;
    const struct action *action = actions;
    for (unsigned at = pick(total_weight); at >= action->weight; action++)
        at -= action->weight;
    action->act();
    if (polls)
        serve(timeout_ms);
    cells_read(false);
    run->ranks[self.rank].step = step;
}

static void open_context(void)
{
    random_start(run->seed, self.rank, 0);
    uint32_t zero_copy_bytes = one_in(2) ? 4096 : 0, stripe_bytes = one_in(4) ? 0 : STRIPE_BYTES;
    uint32_t timeout_ms = model->is_harsh ? HARSH_TIMEOUT_MS : TIMEOUT_MS;
    NEED(vb_open(VB_OPTIONS(.timeout_ms = timeout_ms, .zero_copy_bytes = zero_copy_bytes,
                            .stripe_bytes = stripe_bytes),
                 &self.ctx) == 0);
    NEED(vb_group_join(self.ctx,
                       VB_GROUP_OPTIONS(.rendezvous = run->rendezvous, .key = "the model's job",
                                        .timeout_ms = timeout_ms, .rank = self.rank,
                                        .ranks = model->size),
                       &self.group) == 0);
    buffers_start();
    cells_start();
    endpoints_start();
}

static unsigned turn_to_close(int rank)
{
    random_start(run->seed, rank, STEPS + 1);
    return pick(3);
}

/* Ranks close in turns, some at once. The later ones receive to the end from the earlier ones. */
static void await_turn_to_close(void)
{
    for (int rank = 0; rank < model->size; rank++) {
        if (turn_to_close(rank) >= turn_to_close(self.rank))
            continue;
        note("waits for rank %d to close", rank);
        while (!run->ranks[rank].has_closed && !model->ranks[rank].is_dead)
            serve(1);
        /* A rank's endpoint that never connected has no end. */
        EACH_ENDPOINT (e)
            while (e->is_groups && e->side->peer == rank && e->side->received && !e->has_ended)
                serve(1);
    }
}

void rank_run(int rank)
{
    self.rank = rank;
    run->ranks[rank].pid = getpid();
    unsigned total_weight = choose_actions();
    open_context();
    barrier(); /* All keys are known and all listeners are open. */
    for (unsigned step = 1; step <= STEPS; step++) {
        take_step(step, total_weight);
        if (step % (STEPS / COLLECTIVES) == 0) {
            barrier();
            collective_call(step);
        }
    }
    await_turn_to_close();
    random_start(run->seed, rank, STEPS + 2);
    for (unsigned left = one_in(2) ? pick(8) : 0; left; left--)
        transfer_usual();
    cells_read(true);
    buffers_check();
    endpoints_close_context();
    run->ranks[rank].has_closed = true;
}
