/* Collective operations when a rank dies, stalls or disagrees. */
#include "patterns.h"

#include <signal.h>
#include <unistd.h>

enum {
    KEEP_ALIVE_MS = 3000, /* long enough for a healthy rank on a busy machine */
    CALL_TIMEOUT_MS = 2000,
    LEAVES = -1,
    IDLES = -2,
};

struct failure {
    int size, victim;
    int how; /* a signal, LEAVES or IDLES */
    int pattern;
    size_t len;
    uint32_t call_timeout_ms;
    int code;
    const char *words; /* that follow the victim's rank */
};

static void fail_as_victim(const struct rank *self, int how)
{
    job_await(self, self->size);
    if (how > 0)
        raise(how);
    for (vb_event event; how == IDLES;) // NOLINT(bugprone-infinite-loop): until it is killed
        vb_poll(self->ctx, &event, 1, VB_FOREVER);
}

/* A rank that only sends may complete several calls before it learns of the failure. */
static void call_until_failure(const struct rank *self)
{
    const struct failure *failure = self->argument;
    struct trial trial = trial_open(self, failure->len, failure->len * self->size <= 1024 * KIB);
    OK(patterns[failure->pattern].run(&trial));
    job_arrive(self);
    if (self->rank == failure->victim) {
        fail_as_victim(self, failure->how);
        trial_close(&trial);
        return;
    }
    job_await(self, self->size);
    trial.timeout_ms = failure->call_timeout_ms;
    int rc;
    do
        trial.round++;
    while ((rc = patterns[failure->pattern].run(&trial)) == 0);
    CHECK(rc == failure->code && error_says("rank %d %s", failure->victim, failure->words));
    CHECK(vb_barrier(self->group, NULL) == failure->code);
    CHECK(error_says("rank %d %s", failure->victim, failure->words));
    trial_close(&trial);
}

static void run_failure(struct failure failure)
{
    bool passed = job_run((struct job){.size = failure.size,
                                       .run = call_until_failure,
                                       .argument = &failure,
                                       .timeout_ms = failure.call_timeout_ms ? 8000 : KEEP_ALIVE_MS,
                                       .has_victim = true,
                                       .victim = failure.victim,
                                       .may_close_badly = true});
    if (!passed)
        FAIL("in %s of %zu bytes, with %d ranks", patterns[failure.pattern].name, failure.len,
             failure.size);
}

TEST(every_survivor_names_a_killed_rank)
{
    run_failure((struct failure){7, 5, SIGKILL, BARRIER, 0, 0, VB_EPEER, "died"});
}

TEST(every_survivor_names_a_rank_killed_in_each_pattern)
{
    run_failure((struct failure){2, 0, SIGKILL, SCATTER, 4 * KIB, 0, VB_EPEER, "died"});
    run_failure((struct failure){7, 2, SIGKILL, BROADCAST, 100 * KIB, 0, VB_EPEER, "died"});
    run_failure((struct failure){7, 6, SIGKILL, GATHER, 8, 0, VB_EPEER, "died"});
    run_failure((struct failure){7, 3, SIGKILL, ALL_GATHER, 100 * KIB, 0, VB_EPEER, "died"});
    run_failure((struct failure){3, 1, SIGKILL, VARYING, 100 * KIB, 0, VB_EPEER, "died"});
    run_failure((struct failure){2, 1, SIGKILL, ALL_REDUCE, 8, 0, VB_EPEER, "died"});
    run_failure((struct failure){4, 2, SIGKILL, ALL_REDUCE, 600 * KIB, 0, VB_EPEER, "died"});
    run_failure((struct failure){32, 17, SIGKILL, ALL_TO_ALL, 64, 0, VB_EPEER, "died"});
}

TEST(every_survivor_names_a_suspended_rank)
{
    run_failure(
        (struct failure){7, 3, SIGSTOP, ALL_GATHER, 100 * KIB, 0, VB_EPEER, "died, fell silent"});
}

TEST(every_survivor_names_a_rank_that_left)
{
    run_failure((struct failure){7, 4, LEAVES, BARRIER, 0, 0, VB_EPEER, "left the group"});
}

/* On the ring, five of the six wait for a rank that is itself only waiting. */
TEST(a_timeout_names_the_suspended_rank_at_the_end_of_the_chain)
{
    run_failure((struct failure){7, 3, SIGSTOP, ALL_GATHER, 20 * KIB, CALL_TIMEOUT_MS, VB_ETIMEDOUT,
                                 "kept rank"});
}

TEST(a_timeout_names_a_rank_that_does_something_else)
{
    run_failure(
        (struct failure){7, 6, IDLES, BARRIER, 0, CALL_TIMEOUT_MS, VB_ETIMEDOUT, "kept rank"});
}

static void compute_past_the_keep_alive(const struct rank *self)
{
    OK(vb_barrier(self->group, NULL));
    if (self->rank == 2)
        usleep((KEEP_ALIVE_MS + 1000) * 1000);
    OK(vb_barrier(self->group, NULL));
}

TEST(a_rank_that_is_only_computing_is_waited_for)
{
    CHECK(job_run(
        (struct job){.size = 7, .run = compute_past_the_keep_alive, .timeout_ms = KEEP_ALIVE_MS}));
}

/* Rank 3 has no connection yet when the others fail. They stay, but make no further call. */
static void carry_on(const struct rank *self)
{
    int peer = self->rank == 3 ? 0 : 3, word = self->rank;
    if (self->rank == 1)
        return;
    if (self->rank == 3)
        job_await(self, 1);
    uint8_t all[5];
    CHECK(vb_all_gather(self->group, "x", all, 1, NULL) == VB_EPEER && error_says("rank 1 "));
    job_arrive(self);
    if (self->rank == 0 || self->rank == 3) {
        vb_ep *ep;
        OK(vb_group_ep(self->group, peer, &ep));
        OK(vb_send(ep, &word, sizeof word, NULL));
        OK(vb_recv(ep, &word, sizeof word, NULL, NULL));
        CHECK(word == peer);
    }
}

TEST(a_late_rank_learns_of_the_failure_and_the_survivors_can_still_talk)
{
    CHECK(job_run((struct job){
        .size = 5, .run = carry_on, .timeout_ms = KEEP_ALIVE_MS, .may_close_badly = true}));
}

/*
 * The ranks take turns, and wait outside the library. Rank 2 times out. Rank 0 then starts
 * rendezvous sends that nobody receives, and has cancelled them before rank 1 makes its call.
 */
static void offer_too_late(const struct rank *self)
{
    struct trial trial = trial_open(self, 512 * KIB, *(const bool *)self->argument);
    OK(patterns[ALL_TO_ALL].run(&trial));
    job_arrive(self);
    job_await(self, 3 + (self->rank + 1) % 3);
    trial.root = self->rank == 2 ? 1 : 0;
    trial.timeout_ms = self->rank == 2 ? 50 : 0;
    CHECK(patterns[SCATTER].run(&trial) == VB_ETIMEDOUT);
    job_arrive(self);
    job_await(self, 6);

    vb_ep *next, *previous;
    int word = self->rank;
    OK(vb_group_ep(self->group, (self->rank + 1) % 3, &next));
    OK(vb_group_ep(self->group, (self->rank + 2) % 3, &previous));
    OK(vb_send(next, &word, sizeof word, NULL));
    OK(vb_recv(previous, &word, sizeof word, NULL, NULL));
    CHECK(word == (self->rank + 2) % 3);

    trial_close(&trial);
}

TEST(a_long_piece_that_nobody_takes_leaves_the_survivors_in_touch)
{
    static const bool is_registered[] = {false, true};
    for (size_t i = 0; i < 2; i++)
        CHECK(job_run((struct job){.size = 3,
                                   .run = offer_too_late,
                                   .argument = &is_registered[i],
                                   .may_close_badly = true}));
}

struct arguments {
    int pattern;
    size_t len;
    int root;
};

struct mismatch {
    int size;
    struct arguments most, last; /* what the last rank calls, and what the others do */
    const char *words;
};

/* A rank whose call succeeds must have the right bytes, and then fails in the barrier. */
static void disagree(const struct rank *self)
{
    const struct mismatch *mismatch = self->argument;
    const struct arguments *arguments =
        self->rank == self->size - 1 ? &mismatch->last : &mismatch->most;
    struct trial trial = trial_open(self, arguments->len, false);
    trial.root = arguments->root;
    /* In a first call the survey would find the mismatch, so larger jobs get that done before. */
    int rc = self->size > 4 ? vb_barrier(self->group, NULL) : 0;
    if (rc == 0)
        rc = patterns[arguments->pattern].run(&trial);
    if (rc == 0)
        rc = vb_barrier(self->group, NULL);
    CHECK(rc == VB_EINVAL && strcmp(vb_error_id(), "ranks-disagree") == 0);
    CHECK(error_says("rank %d ", self->size - 1) && error_says("%s", mismatch->words));
    trial_close(&trial);
}

TEST(disagreeing_ranks_all_get_an_error)
{
    static const struct mismatch mismatches[] = {
        {3, {BROADCAST, 8, 0}, {BROADCAST, 16, 0}, "of 16 bytes with root 0"},
        {3, {BROADCAST, 16, 0}, {BROADCAST, 8, 0}, "of 16 bytes with root 0"},
        {3, {GATHER, 100 * KIB, 0}, {GATHER, 8, 0}, "vb_gather()"},
        {3, {BROADCAST, 8, 0}, {SCATTER, 8, 0}, "vb_scatter()"},
        {2, {BROADCAST, 8, 0}, {BROADCAST, 8, 1}, "vb_broadcast()"}, /* both only send */
        {2, {BROADCAST, 8, 1}, {BROADCAST, 8, 0}, "with root 1"},    /* both only wait */
        {7, {ALL_TO_ALL, 8, 0}, {ALL_TO_ALL, 4 * KIB, 0}, "vb_all_to_all()"},
        {5, {BROADCAST, 300 * KIB, 1}, {BROADCAST, 300 * KIB, 2}, "with root 2"},
        {4, {BROADCAST, 8, 0}, {BROADCAST, 64 * KIB, 0}, "of 65536 bytes"}, /* only one surveys */
        {4, {BROADCAST, 64 * KIB, 0}, {BROADCAST, 8, 0}, "of 65536 bytes"},
        {5, {ALL_REDUCE, 16, 0}, {ALL_REDUCE, 8, 0}, "vb_all_reduce() of 8 bytes"},
        {2, {ALL_REDUCE, 16 * KIB, 0}, {ALL_REDUCE, 8 * KIB, 0}, "vb_all_reduce() of 8192 bytes"},
    };
    for (size_t i = 0; i < sizeof mismatches / sizeof mismatches[0]; i++)
        if (!job_run((struct job){.size = mismatches[i].size,
                                  .run = disagree,
                                  .argument = &mismatches[i],
                                  .may_close_badly = true}))
            FAIL("in mismatch %zu", i);
}

/* Rank 0 sends as many bytes as the argument says, where rank 1 expects 8. */
static void disagree_on_a_piece(const struct rank *self)
{
    char bytes[16] = "";
    struct iovec out[2] = {0}, in[2] = {0};
    if (self->rank == 0)
        out[1] = (struct iovec){bytes, *(const size_t *)self->argument};
    else
        in[0] = (struct iovec){bytes, 8};
    int rc = vb_all_to_all_varying(self->group, out, in, NULL);
    if (self->rank == 0 && rc == 0)
        rc = vb_barrier(self->group, NULL);
    CHECK(rc == VB_EINVAL && error_says("vb_all_to_all_varying()"));
}

TEST(disagreeing_on_one_piece_is_an_error)
{
    for (size_t len = 0; len <= 12; len += 6)
        CHECK(job_run((struct job){
            .size = 2, .run = disagree_on_a_piece, .argument = &len, .may_close_badly = true}));
}
