/* Splitting and freeing groups, and joining from threads. */
#include "../group/patterns.h"
#include "support/measure.h"

#include <glob.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    RANKS_MAX = 8
};

static vb_group *split(vb_group *group, int color, int order)
{
    vb_group *part;
    OK(vb_group_split(group, color, order, NULL, &part));
    return part;
}

static vb_ep *ep_of(vb_group *group, int rank)
{
    vb_ep *ep;
    OK(vb_group_ep(group, rank, &ep));
    return ep;
}

static size_t receive(vb_ep *ep, void *buf, size_t capacity)
{
    size_t len;
    OK(vb_recv(ep, buf, capacity, &len, NULL));
    return len;
}

/* @expected has a digit for each rank of @part: its rank in the job. */
static void expect_members(const struct rank *self, vb_group *part, const char *expected)
{
    char members[RANKS_MAX + 1] = "", own = (char)('0' + self->rank);
    OK(vb_all_gather(part, &own, members, 1, NULL));
    CHECK_STR(members, expected);
    CHECK_EQ(members[vb_group_rank(part)], own);
}

static void run_patterns(const struct rank *self, vb_group *part, size_t len)
{
    struct rank within = *self;
    within.group = part;
    within.rank = vb_group_rank(part);
    within.size = vb_group_size(part);
    struct trial trial = trial_open(&within, len, false);
    for (int i = 0; i < PATTERNS; i++)
        OK(patterns[i].run(&trial));
    trial_close(&trial);
}

/* The parts connect only after their parent has gone. */
static void split_twice(const struct rank *self)
{
    static const int orders[] = {INT_MAX, 5, INT_MIN, 5, -1};
    int rank = self->rank;
    vb_group *all = split(self->group, 7, orders[rank]);
    vb_group *half = split(self->group, rank % 2 ? INT_MAX : 0, 0);
    OK(vb_group_free(self->group));
    expect_members(self, half, rank % 2 ? "13" : "024");
    expect_members(self, all, "24130");

    vb_group *inner = split(all, rank == 1 ? VB_NO_PART : rank == 3, 0);
    OK(vb_group_free(all));
    CHECK_EQ(!inner, rank == 1);
    if (inner) {
        expect_members(self, inner, rank == 3 ? "3" : "240");
        run_patterns(self, inner, 40000);
    }
    OK(vb_group_free(inner));
    run_patterns(self, half, 8);
}

TEST(parts_are_ordered_can_be_split_again_and_outlast_their_parent)
{
    CHECK(job_run((struct job){.size = 5, .run = split_twice}));
}

ROLE(launched)
{
    job_run_launched(split_twice);
}

static void check_threads_and_split(const struct rank *self)
{
    glob_t threads;
    int of_pmix = 0, of_program = 0;
    CHECK_EQ(glob("/proc/self/task/*/status", 0, NULL, &threads), 0);
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        char status[4096] = "";
        FILE *file = fopen(threads.gl_pathv[i], "re");
        CHECK(file && fread(status, 1, sizeof status - 1, file));
        fclose(file);
        bool is_ours = strstr(status, "Name:\tverbena"), is_pmix = strstr(status, "verbena-pmix");
        const char *mask = strstr(status, "SigBlk:");
        CHECK(mask);
        bool blocks_sigint = strtoull(mask + strlen("SigBlk:"), NULL, 16) >> (SIGINT - 1) & 1;
        CHECK_EQ(blocks_sigint, is_ours);
        of_pmix += is_pmix;
        of_program += !is_ours;
    }
    globfree(&threads);
    CHECK(of_pmix > 0);
    CHECK_EQ(of_program, 1);
    split_twice(self);
}

ROLE(under_pmix)
{
    job_run_launched(check_threads_and_split);
}

static void use_twins(const struct rank *self)
{
    vb_group *groups[] = {self->group, split(self->group, 0, 0), split(self->group, 0, 0)};
    int values[3];
    for (int turn = 0; turn < 3; turn++) {
        int i = self->rank ? 2 - turn : turn, got;
        values[i] = self->rank ? -1 : i;
        OK(vb_broadcast(groups[i], &values[i], sizeof(int), 0,
                        VB_OP(.flags = VB_ASYNC | VB_QUIET)));
        if (!self->rank)
            OK(vb_send(ep_of(groups[i], 1), &i, sizeof i, NULL));
        else
            CHECK(receive(ep_of(groups[i], 0), &got, sizeof got) == sizeof got && got == i);
    }
    for (int i = 0; i < 3; i++) {
        OK(vb_barrier(groups[i], NULL));
        CHECK_EQ(values[i], i);
    }
}

TEST(groups_of_the_same_ranks_share_no_message_and_no_order)
{
    CHECK(job_run((struct job){.size = 2, .run = use_twins}));
}

static void split_wrongly(const struct rank *self)
{
    vb_group *part = self->group;
    FAILS(vb_group_split(self->group, -2, 0, NULL, &part), VB_EINVAL);
    CHECK(!part && error_says("VB_NO_PART"));
    FAILS(vb_group_split(self->group, 0, 0, VB_OP(.flags = VB_ASYNC), &part), VB_EINVAL);
    FAILS(vb_group_split(self->group, 0, 0, NULL, NULL), VB_EINVAL);
    FAILS(vb_group_split(NULL, 0, 0, NULL, &part), VB_EINVAL);
    OK(vb_group_free(NULL));

    /* This one is queued. */
    OK(vb_barrier(self->group, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    expect_members(self, split(self->group, 0, -self->rank), "10");
    FAILS(self->rank ? vb_barrier(self->group, NULL)
                     : vb_group_split(self->group, 0, 0, NULL, &part),
          VB_EINVAL);
    CHECK(!part && error_says("vb_group_split()"));
    job_arrive(self);
    job_await(self, 2);
}

TEST(a_wrong_split_is_refused_and_gives_no_part)
{
    CHECK(job_run((struct job){.size = 2, .run = split_wrongly}));
}

static void send_and_free(const struct rank *self)
{
    static uint8_t bytes[300000];
    vb_group *part = split(self->group, 0, 0);
    vb_ep *ep = ep_of(part, !self->rank);
    if (self->rank) {
        CHECK_EQ(receive(ep, bytes, sizeof bytes), 1);
        CHECK_EQ(receive(ep, bytes, sizeof bytes), sizeof bytes);
        CHECK_EQ(bytes[sizeof bytes - 1], 9);
        FAILS(vb_recv(ep, bytes, sizeof bytes, NULL, NULL), VB_ECLOSED);
        FAILS(vb_barrier(part, NULL), VB_EPEER);
        CHECK_STR(vb_error_id(), "rank-left");
    } else {
        bytes[sizeof bytes - 1] = 9;
        OK(vb_send(ep, "x", 1, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
        OK(vb_send(ep, bytes, sizeof bytes, VB_OP(.flags = VB_ASYNC | VB_QUIET)));
    }
    OK(vb_group_free(part));
    OK(vb_barrier(self->group, NULL));
}

TEST(freeing_delivers_what_was_sent_and_spares_the_parent)
{
    CHECK(job_run((struct job){.size = 2, .run = send_and_free}));
}

static void free_before_use(const struct rank *self)
{
    vb_group *part = split(self->group, 0, 0);
    if (self->rank)
        OK(vb_group_free(part));
    OK(vb_barrier(self->group, NULL));
    if (!self->rank) {
        FAILS(vb_barrier(part, NULL), VB_EPEER);
        CHECK_CONTAINS(vb_error(), "freed the group");
        vb_group_free(part);
    }
    OK(vb_barrier(self->group, NULL));
}

TEST(a_rank_that_freed_the_part_before_it_connected_is_named)
{
    CHECK(job_run((struct job){.size = 2, .run = free_before_use}));
}

static void split_and_free(const struct rank *self, int rounds)
{
    for (int i = 0; i < rounds; i++) {
        vb_group *part = split(self->group, 0, i % 2 ? self->rank : -self->rank);
        int out[RANKS_MAX] = {0}, in[RANKS_MAX];
        vb_ep *own = ep_of(part, vb_group_rank(part));
        OK(vb_send(own, "x", 1, NULL));
        CHECK_EQ(receive(own, in, 1), 1);
        OK(vb_all_to_all(part, out, in, sizeof(int), VB_OP(.flags = VB_ASYNC | VB_QUIET)));
        OK(vb_barrier(part, NULL));
        OK(vb_group_free(part));
    }
    OK(vb_barrier(self->group, NULL));
}

/*
 * One connection that stayed in each round would pass any of these margins. The heap of the
 * software fabric varies by more.
 */
static void stay_flat(const struct rank *self)
{
    enum {
        ROUNDS = 24
    };
    split_and_free(self, 4);
    int descriptors = descriptor_count(), mappings = mapping_count();
    int64_t heap_max = getenv("TEST_TRANSPORT") ? heap_bytes() + ROUNDS * 2048 : INT64_MAX;
    int64_t deadline = now_ms() + LATENESS_MS;
    split_and_free(self, ROUNDS);
    while (now_ms() < deadline && (descriptor_count() >= descriptors + ROUNDS / 2 ||
                                   mapping_count() >= mappings + ROUNDS || heap_bytes() > heap_max))
        sleep_ms(10);
    CHECK_RANGE(descriptor_count(), 0, descriptors + ROUNDS / 2 - 1);
    CHECK_RANGE(mapping_count(), 0, mappings + ROUNDS - 1);
    CHECK_RANGE(heap_bytes(), 0, heap_max);
    OK(vb_barrier(self->group, NULL));
}

TEST(a_loop_of_split_and_free_holds_no_more)
{
    CHECK(job_run((struct job){.size = 3, .run = stay_flat}));
}

/* Its message to rank 1 shows that the call is under way. Rank 1 never answers. */
static void *block_in_collective(void *part)
{
    char byte = 0;
    struct iovec pieces[2] = {[1] = {&byte, 1}}, answers[2] = {[1] = {&(char){0}, 1}};
    FAILS(vb_all_to_all_varying(part, pieces, answers, NULL), VB_ECANCELED);
    CHECK_CONTAINS(vb_error(), "freed");
    return NULL;
}

static void free_under_calls(const struct rank *self)
{
    vb_group *part = split(self->group, 0, 0);
    char byte;
    if (self->rank) {
        struct iovec none[2] = {0}, pieces[2] = {{&byte, 1}};
        OK(vb_barrier(part, NULL));
        OK(vb_all_to_all_varying(part, none, pieces, NULL));
        job_arrive(self);
    } else {
        pthread_t thread;
        OK(vb_barrier(part, self->argument ? VB_OP(.flags = VB_ASYNC | VB_QUIET) : NULL));
        CHECK_EQ(pthread_create(&thread, NULL, block_in_collective, part), 0);
        job_await(self, 1);
        OK(vb_barrier(part, VB_OP(.flags = VB_ASYNC, .user = &byte)));
        OK(vb_recv(ep_of(part, 1), &byte, 1, NULL, VB_OP(.flags = VB_ASYNC, .user = &byte)));
        OK(vb_group_free(part));
        pthread_join(thread, NULL);
        for (int i = 0; i < 2; i++) {
            vb_event event;
            CHECK_EQ(vb_poll(self->ctx, &event, 1, VB_FOREVER), 1);
            CHECK(event.kind == VB_EV_DONE && event.user == &byte && !event.ep);
            CHECK_EQ(event.status, VB_ECANCELED);
        }
    }
    OK(vb_barrier(self->group, NULL));
}

TEST(freeing_ends_open_calls_and_those_of_other_threads)
{
    CHECK(job_run((struct job){.size = 2, .run = free_under_calls}));
    CHECK(job_run((struct job){.size = 2, .run = free_under_calls, .argument = "queued"}));
}

static void close_under_calls(const struct rank *self)
{
    vb_ctx *ctx;
    vb_group *group;
    OK(vb_open(NULL, &ctx));
    OK(vb_group_join(ctx, self->options, &group));
    vb_group *parts[] = {split(group, 0, 0), split(group, 0, 0)};
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) {
        struct iovec none[2] = {0}, pieces[2] = {{&(char){0}, 1}};
        if (i) /* So the second call is queued. */
            OK(vb_barrier(parts[i], VB_OP(.flags = VB_ASYNC)));
        if (self->rank)
            OK(vb_all_to_all_varying(parts[i], none, pieces, NULL));
        else
            CHECK_EQ(pthread_create(&threads[i], NULL, block_in_collective, parts[i]), 0);
    }
    OK(vb_barrier(self->group, NULL));
    if (!self->rank) {
        OK(vb_close(ctx));
        pthread_join(threads[0], NULL);
        pthread_join(threads[1], NULL);
    }
    OK(vb_barrier(self->group, NULL));
    if (self->rank)
        OK(vb_close(ctx));
}

TEST(closing_ends_the_collective_calls_of_other_threads)
{
    CHECK(job_run((struct job){.size = 2, .run = close_under_calls}));
}

static void lose_a_rank_of_one_part(const struct rank *self)
{
    vb_group *part = split(self->group, self->rank / 2, 0);
    OK(vb_barrier(part, NULL));
    job_arrive(self);
    job_await(self, self->size);
    if (self->rank == 3)
        raise(SIGKILL);
    if (self->rank < 2) {
        OK(vb_barrier(part, NULL));
        return;
    }
    FAILS(vb_barrier(part, NULL), VB_EPEER);
    CHECK_CONTAINS(vb_error(), "its rank 1 is rank 3 of the job");
    CHECK_CONTAINS(vb_ep_error(ep_of(part, 1)), "rank 1 (rank 3 of the job, on ");
}

TEST(a_lost_rank_is_named_by_its_rank_in_the_job_too)
{
    CHECK(job_run((struct job){.size = 4,
                               .run = lose_a_rank_of_one_part,
                               .timeout_ms = 2000,
                               .has_victim = true,
                               .victim = 3,
                               .may_close_badly = true}));
}

static void *join_and_meet(void *argument)
{
    const struct rank *self = argument;
    vb_group *group;
    OK(vb_group_join(self->ctx, self->options, &group));
    expect_members(self, group, "01");
    OK(vb_group_free(group));
    return NULL;
}

static void join_from_threads(const struct rank *self)
{
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, join_and_meet, (void *)self), 0);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    OK(vb_barrier(self->group, NULL));
}

TEST(threads_join_at_once)
{
    CHECK(job_run((struct job){.size = 2, .run = join_from_threads}));
}
