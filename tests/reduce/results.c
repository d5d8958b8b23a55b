/* What the reductions deliver, on both sides of each length at which the schedule changes. */
#include "trial.h"

/* The ranks agree on the call, and each lays out its buffers and waits in its own way. */
static struct trial seeded_trial(const struct rank *self, enum call call, size_t len, uint64_t seed)
{
    uint64_t all = seeded_bits(seed, 0, 0), own = seeded_bits(seed, self->rank, 1);
    const struct type *type = &types[all % TYPES];
    /* Half are sums, since a minimum would hide a rank's part that was taken twice. */
    int reduction = VB_SUM + (all >> 8) % 2 * (all >> 16) % (last_reduction(type) - VB_SUM + 1);
    if (type->precision && type->size == 2 && self->size > 7 && reduction == VB_PRODUCT)
        reduction = VB_SUM; /* it could overflow */
    return (struct trial){self,
                          call,
                          type,
                          reduction,
                          .root = (all >> 24) % self->size,
                          .count = (len + type->size - 1) / type->size,
                          .seed = seed,
                          .layout = own % LAYOUTS,
                          .misalignment = (own >> 8) % 2 * (own >> 16) % 8,
                          .is_registered = len > 16 * KIB && len < 1200 * KIB && (own >> 24) % 2 &&
                                           (call != REDUCE_SCATTER || len * self->size < 2 * MIB),
                          .is_async = (own >> 32) % 2};
}

struct extent {
    size_t longest;
    int rounds;
};

static void try_every_length(const struct rank *self)
{
    const struct extent *extent = self->argument;
    size_t size = self->size;
    const size_t lengths[] = {0,
                              1,
                              24,
                              KIB,
                              KIB + 1,
                              16 * KIB,
                              16 * KIB + 1,
                              16 * KIB * size,
                              16 * KIB * size + 8 * size + 1,
                              256 * KIB + 1,
                              128 * KIB * size + 1,
                              800 * KIB,
                              256 * KIB * size + 1,
                              512 * KIB * size + 9};
    uint64_t seed = size << 12;
    for (int round = 0; round < extent->rounds; round++) {
        for (size_t i = 0; i < COUNT(lengths); i++) {
            for (enum call call = 0; call < CALLS && lengths[i] <= extent->longest; call++) {
                bool is_total = call == REDUCE_SCATTER && lengths[i] > KIB + 1;
                size_t len = is_total ? (lengths[i] + size - 1) / size : lengths[i];
                trial_run(seeded_trial(self, call, len, seed++));
            }
        }
    }
}

/* TEST_ROUNDS repeats each length with other seeds. */
static void verify(int size, size_t longest)
{
    const char *rounds = getenv("TEST_ROUNDS");
    struct extent extent = {longest, rounds ? (int)strtol(rounds, NULL, 10) : 1};
    CHECK(job_run((struct job){.size = size, .run = try_every_length, .argument = &extent}));
}

TEST(few_ranks_get_the_reference_at_every_length)
{
    for (int size = 1; size <= 4; size++)
        verify(size, SIZE_MAX);
}

TEST(more_ranks_get_the_reference)
{
    verify(5, SIZE_MAX);
    verify(7, 1 * MIB);
    verify(8, 300 * KIB);
}

/* Leaders have several levels, and the binary tree has several segments. */
TEST(many_ranks_get_the_reference)
{
    verify(35, 800 * KIB);
}

static void try_every_operation(const struct rank *self)
{
    for (const struct type *type = types; type < types + TYPES; type++)
        for (int reduction = VB_SUM; reduction <= last_reduction(type); reduction++)
            for (enum call call = 0; call < CALLS; call++)
                trial_run((struct trial){self, call, type, reduction,
                                         .root = reduction % self->size, .count = 67,
                                         .seed = reduction});
}

TEST(few_ranks_get_every_type_and_reduction)
{
    CHECK(job_run((struct job){.size = 3, .run = try_every_operation}));
}

/* With fewer bytes left to pin than the group would like for its scratch memory. */
static void reduce_in_place_at_the_limit(const struct rank *self)
{
    struct trial trial = {self,   ALL_REDUCE,        type_of(VB_INT32),
                          VB_SUM, .count = 64 * KIB, .layout = IN_PLACE};
    vb_mem *mem, *room;
    trial_run(trial);
    OK(vb_mem_alloc(self->ctx, 768 * KIB, NULL, &room));
    int regions = 0;
    while (regions < 256 && vb_mem_alloc(self->ctx, 128 * KIB, NULL, &mem) == 0)
        regions++;
    CHECK_STR(vb_error_id(), "memlock");
    OK(vb_mem_free(room));
    trial.is_registered = true;
    trial_run(trial);
}

TEST(memlock_that_has_run_out_costs_only_a_copy)
{
    CHECK(job_run((struct job){.size = 2, .run = reduce_in_place_at_the_limit}));
}

static void open_several(const struct rank *self)
{
    struct trial trials[3 * CALLS];
    const size_t lengths[] = {300 * KIB, 8, 20 * KIB};
    for (size_t i = 0; i < COUNT(trials); i++) {
        trials[i] = seeded_trial(self, i % CALLS, lengths[i / CALLS], i);
        trials[i].is_async = true;
        trials[i].is_registered = false;
        trial_start(&trials[i]);
    }
    trial_run((struct trial){self, ALL_REDUCE, type_of(VB_INT32), VB_SUM, .count = 5});
    trial_await(trials, COUNT(trials));
    for (size_t i = 0; i < COUNT(trials); i++)
        trial_finish(&trials[i]);
}

TEST(few_ranks_keep_several_reductions_open)
{
    CHECK(job_run((struct job){.size = 3, .run = open_several}));
}
