/* What the collective operations deliver. */
#include "patterns.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

/* On both sides of each length at which an algorithm or the protocol changes. */
static const size_t lengths[] = {
    0,    1,    8,    24,   25,       256,          257,          1024,     1025,
    2048, 2049, 4096, 4097, 16 * KIB, 16 * KIB + 1, 32 * KIB + 1, 70 * KIB, 600 * KIB};

static void try_every_pattern(struct trial *trial)
{
    int size = trial->self->size;
    for (const struct pattern *pattern = patterns; pattern < patterns + PATTERNS; pattern++) {
        int roots = !pattern->has_root ? 1 : size <= 7 && trial->len <= 4 * KIB ? size : 2;
        for (int i = 0; i < roots; i++) {
            trial->root = (int)((trial->len + i * (size <= 7 ? 1 : 13)) % size);
            trial->round++;
            OK(pattern->run(trial));
        }
    }
}

/* The argument, if any, is the longest piece. Registered buffers stay within the usual memlock. */
static void try_every_length(const struct rank *self)
{
    size_t longest = self->argument ? *(const size_t *)self->argument : SIZE_MAX;
    for (size_t i = 0; i < sizeof lengths / sizeof lengths[0] && lengths[i] <= longest; i++) {
        bool may_register = lengths[i] >= 16 * KIB && self->size * lengths[i] <= 1200 * KIB;
        for (int is_registered = 0; is_registered <= may_register; is_registered++) {
            struct trial trial = trial_open(self, lengths[i], is_registered);
            trial.round = i + is_registered;
            try_every_pattern(&trial);
            trial_close(&trial);
        }
    }
}

static void verify(int size, size_t longest)
{
    CHECK(job_run((struct job){.size = size, .run = try_every_length, .argument = &longest}));
}

TEST(every_pattern_verifies_at_1_rank)
{
    verify(1, SIZE_MAX);
}

TEST(every_pattern_verifies_at_2_ranks)
{
    verify(2, SIZE_MAX);
}

TEST(every_pattern_verifies_at_3_ranks)
{
    verify(3, SIZE_MAX);
}

TEST(every_pattern_verifies_at_7_ranks)
{
    verify(7, 70 * KIB);
}

TEST(every_pattern_verifies_at_32_ranks)
{
    verify(32, 32 * KIB + 1);
}

/* With over 32 ranks the tree has inner ranks, and with over 64 the relay has a third round. */
TEST(every_pattern_verifies_at_67_ranks)
{
    verify(67, 2049);
}

/* The last segment is so short that it overtakes the others. */
static void broadcast_many_segments(const struct rank *self)
{
    struct trial trial = trial_open(self, 3072 * KIB + 100, false);
    for (trial.root = 0; trial.root < self->size; trial.root++, trial.round++)
        OK(patterns[BROADCAST].run(&trial));
    trial_close(&trial);
}

TEST(a_long_broadcast_arrives_whole)
{
    CHECK(job_run((struct job){.size = 7, .run = broadcast_many_segments}));
}

static void come_late_in_turn(const struct rank *self)
{
    for (int round = 0; round < self->size; round++) {
        if (round == self->rank)
            job_await(self, (round + 1) * self->size - 1);
        job_arrive(self);
        OK(vb_barrier(self->group, NULL));
        CHECK(job_arrivals(self) >= (round + 1) * self->size);
    }
}

TEST(nobody_leaves_a_barrier_before_all_have_come)
{
    CHECK(job_run((struct job){.size = 3, .run = come_late_in_turn}));
    CHECK(job_run((struct job){.size = 7, .run = come_late_in_turn}));
}

static vb_ep *ep_of(const struct rank *self, int rank)
{
    vb_ep *ep;
    OK(vb_group_ep(self->group, rank, &ep));
    return ep;
}

static void write_to_self(const struct rank *self)
{
    static uint8_t out[4 * KIB], in[sizeof out];
    const size_t lens[] = {8, 8, sizeof out, 8};
    for (size_t i = 0; i < sizeof lens / sizeof lens[0]; i++) {
        size_t len;
        memset(out, (int)i + 1, lens[i]);
        OK(vb_send(ep_of(self, self->rank), out, lens[i], NULL));
        OK(vb_recv(ep_of(self, self->rank), in, sizeof in, &len, VB_OP(.timeout_ms = 20000)));
        CHECK(len == lens[i] && memcmp(in, out, len) == 0);
    }
}

TEST(a_rank_receives_all_that_it_sends_itself)
{
    CHECK(job_run((struct job){.size = 2, .run = write_to_self}));
}

/* The long send finishes only if its receiver buffers it while waiting in the barrier. */
static void mix_with_messages(const struct rank *self)
{
    static uint8_t long_message[300 * KIB];
    vb_ep *next = ep_of(self, (self->rank + 1) % self->size);
    int previous = (self->rank + self->size - 1) % self->size, from = -1;
    OK(vb_send(next, &self->rank, sizeof self->rank, NULL));
    if (self->rank == 0)
        OK(vb_send(next, long_message, sizeof long_message, NULL));
    struct trial trial = trial_open(self, 8, false);
    try_every_pattern(&trial);
    trial_close(&trial);
    size_t len;
    OK(vb_recv(ep_of(self, previous), &from, sizeof from, &len, NULL));
    CHECK(from == previous && len == sizeof from);
    if (previous == 0) {
        OK(vb_recv(ep_of(self, 0), long_message, sizeof long_message, &len, NULL));
        CHECK(len == sizeof long_message);
    }
}

TEST(collectives_never_meet_the_programs_messages)
{
    CHECK(job_run((struct job){.size = 3, .run = mix_with_messages}));
}

static int count_connections(const struct rank *self)
{
    int count = 0;
    for (int rank = 0; rank < self->size; rank++) {
        const vb_ep_info *info;
        OK(vb_ep_query(ep_of(self, rank), &info));
        count += *info->method != '\0';
    }
    return count;
}

/* Ranks 0 and 1 send to ranks 2 to 4, and the last two have no part in it. */
static void send_from_two_to_three(const struct rank *self)
{
    int value = self->rank, got[2] = {-1, -1};
    struct iovec out[7] = {0}, in[7] = {0};
    bool receives = self->rank >= 2 && self->rank <= 4;
    for (int to = 2; self->rank < 2 && to <= 4; to++)
        out[to] = (struct iovec){&value, sizeof value};
    for (int from = 0; receives && from < 2; from++)
        in[from] = (struct iovec){&got[from], sizeof got[from]};
    OK(vb_all_to_all_varying(self->group, out, in, NULL));
    CHECK(!receives || (got[0] == 0 && got[1] == 1));
    CHECK(count_connections(self) == (self->rank < 2 ? 3 : receives ? 2 : 0));
    job_arrive(self);
    job_await(self, self->size);
}

static void use_the_tree(const struct rank *self)
{
    struct trial trial = trial_open(self, 8, false);
    for (int i = BARRIER; i <= (self->size > 3 ? ALL_TO_ALL : ALL_GATHER); i++)
        OK(patterns[i].run(&trial));
    trial_close(&trial);
    CHECK(count_connections(self) == (self->rank ? 1 : self->size - 1));
    job_arrive(self);
    job_await(self, self->size);
}

/* The survey goes through rank 0, but after it a barrier's messages go straight to their ranks. */
static void meet_directly(const struct rank *self)
{
    OK(vb_barrier(self->group, NULL));
    CHECK_EQ(count_connections(self), self->size - 1);
    job_arrive(self);
    job_await(self, self->size);
}

TEST(ranks_connect_only_to_those_they_need)
{
    CHECK(job_run((struct job){.size = 7, .run = send_from_two_to_three}));
    CHECK(job_run((struct job){.size = 7, .run = use_the_tree, .is_crowded = true}));
    CHECK(job_run((struct job){.size = 3, .run = use_the_tree, .is_crowded = true}));
    if (getenv("TEST_HOSTS"))
        CHECK(job_run((struct job){.size = 4, .run = meet_directly}));
}

/* The last rank is done with both calls before any other makes the first. */
static void run_ahead(const struct rank *self)
{
    int last = self->size - 1, value = self->rank, sum = 0;
    if (self->rank != last)
        job_await(self, 1);
    OK(vb_broadcast(self->group, &value, sizeof value, last, NULL));
    OK(vb_reduce(self->group, &value, &sum, 1, VB_INT32, VB_SUM, 0, NULL));
    job_arrive(self);
    CHECK_EQ(value, last);
    CHECK_EQ(sum, self->rank ? 0 : self->size * last);

    /* Some ranks make this broadcast before they know the placement, and some after. */
    char text[12 * KIB] = "";
    if (self->rank == 1)
        memset(text, 'x', sizeof text);
    OK(vb_barrier(self->group, self->rank % 2 ? VB_OP(.flags = VB_ASYNC | VB_QUIET) : NULL));
    OK(vb_broadcast(self->group, text, sizeof text, 1, NULL));
    CHECK(text[0] == 'x' && memcmp(text, text + 1, sizeof text - 1) == 0);
}

TEST(a_rank_that_only_sends_does_not_wait_in_the_first_calls)
{
    CHECK(job_run((struct job){.size = 6, .run = run_ahead}));
}

/* Rank 0 has four such receives open at a time, and the first is for the last rank's piece. */
static void send_past_a_late_rank(const struct rank *self)
{
    const size_t len = 2 * KIB * KIB;
    int last = self->size - 1;
    uint8_t *bytes = malloc(self->size * len);
    struct iovec out[6] = {0}, in[6] = {0};
    for (int from = 1; self->rank == 0 && from <= last; from++)
        in[from] = (struct iovec){bytes + from * len, len};
    if (self->rank)
        out[0] = (struct iovec){bytes, len};
    for (int is_async = 0; is_async < 2; is_async++) {
        memset(bytes, self->rank + is_async, len);
        if (self->rank == last)
            job_await(self, (is_async + 1) * (last - 1));
        bool queues = is_async && self->rank == 0;
        OK(vb_all_to_all_varying(self->group, out, in,
                                 queues ? VB_OP(.flags = VB_ASYNC | VB_QUIET) : NULL));
        if (self->rank && self->rank != last)
            job_arrive(self);
        OK(vb_barrier(self->group, NULL));
        for (int from = 1; self->rank == 0 && from <= last; from++)
            CHECK_EQ(bytes[(from + 1) * len - 1], from + is_async);
    }
    free(bytes);
}

TEST(a_late_sender_does_not_hold_up_the_others_in_an_exchange)
{
    CHECK(job_run((struct job){.size = 6, .run = send_past_a_late_rank}));
}

static long resident_kib(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

/* The senders need no answer, so only flow control keeps 250 MiB from piling up at the root. */
static void gather_to_a_slow_root(const struct rank *self)
{
    struct trial trial = trial_open(self, 8 * KIB, false);
    OK(patterns[GATHER].run(&trial));
    long before_kib = resident_kib();
    for (trial.round = 0; trial.round < 1000; trial.round++) {
        for (int i = 0; self->rank == 0 && trial.round % 250 == 0 && i < 100; i++) {
            vb_event event;
            CHECK(vb_poll(self->ctx, &event, 1, 1) == 0);
        }
        OK(patterns[GATHER].run(&trial));
    }
#ifndef __SANITIZE_ADDRESS__ /* It holds on to what is freed. */
    CHECK(resident_kib() - before_kib < 100 * (long)KIB);
#endif
    (void)before_kib;
    trial_close(&trial);
}

TEST(a_slow_root_of_32_ranks_holds_its_senders_back)
{
    CHECK(job_run((struct job){.size = 32, .run = gather_to_a_slow_root}));
}

static void make_wrong_calls(const struct rank *self)
{
    vb_group *group = self->group;
    char out[16] = "", in[16];
    CHECK(vb_barrier(NULL, NULL) == VB_EINVAL && error_says("vb_barrier()"));
    CHECK(vb_barrier(group, VB_OP(.flags = VB_QUIET)) == VB_EINVAL);
    CHECK(vb_broadcast(group, out, 8, 2, NULL) == VB_EINVAL && error_says("ranks are 0 to 1"));
    CHECK(vb_broadcast(group, out, 8, -1, NULL) == VB_EINVAL);
    CHECK(vb_broadcast(group, NULL, 8, 0, NULL) == VB_EINVAL && error_says("NULL"));
    CHECK(vb_broadcast(group, out, SIZE_MAX, 0, NULL) == VB_ELIMIT);
    CHECK(vb_scatter(group, NULL, in, 8, self->rank, NULL) == VB_EINVAL);
    CHECK(vb_gather(group, out, NULL, 8, self->rank, NULL) == VB_EINVAL);
    CHECK(vb_all_gather(group, NULL, in, 8, NULL) == VB_EINVAL);
    CHECK(vb_all_to_all(group, in, in, 8, NULL) == VB_EINVAL && error_says("in place"));
    struct iovec none[2] = {0}, eight[2] = {{out, 8}, {out, 8}}, null[2] = {{NULL, 8}, {NULL, 8}};
    CHECK(vb_all_to_all_varying(group, eight, none, NULL) == VB_EINVAL && error_says("itself"));
    CHECK(vb_all_to_all_varying(group, null, eight, NULL) == VB_EINVAL);
    CHECK(vb_all_to_all_varying(group, NULL, none, NULL) == VB_EINVAL);
    if (self->rank == 1)
        CHECK(vb_broadcast(group, out, 8, 2, NULL) == VB_EINVAL);
    OK(vb_all_gather(group, NULL, NULL, 0, NULL));
    OK(vb_all_to_all(group, out, in, 8, NULL));
}

TEST(a_refused_call_leaves_the_group_working)
{
    CHECK(job_run((struct job){.size = 2, .run = make_wrong_calls}));
}

static void try_launched(const struct rank *self)
{
    struct rank limited = *self;
    limited.argument = &(size_t){70 * KIB};
    try_every_length(&limited);
    broadcast_many_segments(self); /* a broadcast is segmented only between hosts */
}

/* One rank of a job that `verbena run -n` started. */
ROLE(launched)
{
    job_run_launched(try_launched);
}
