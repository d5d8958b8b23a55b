/* The reductions' schedules on many placements, in the simulator. */
#include "group/reduce_choice.h"
#include "simulator.h"

#include <verbena/reduce.h>

enum {
    PERIOD = 251, /* of the input, so that a long vector is cheap to make and to check */
    UNIT = 4,
};

struct trial {
    void (*schedule)(const struct vbi_reduction *call);
    size_t count; /* of the whole input */
    bool rounds, is_in_place;
};

/* As floats, these lie between 1 and 256, so that nearly every sum is rounded. */
static uint32_t operand(int rank, size_t index)
{
    return 0x3f800000 + ((uint32_t)(rank * 7919 + index % PERIOD + 1) * 2654435761U >> 6);
}

static void repeat_period(uint8_t *vector, size_t len)
{
    for (size_t at = (size_t)PERIOD * UNIT; at < len; at *= 2)
        memcpy(vector + at, vector, VBI_MIN(at, len - at));
}

static int root_of(const struct job *job, const struct trial *trial)
{
    return trial->schedule == vbi_reduce ? job->size * 2 / 3 : 0;
}

static uint8_t *result_of(const struct job *job, const struct trial *trial, int rank)
{
    if (trial->schedule == vbi_reduce && rank != root_of(job, trial))
        return NULL;
    return trial->is_in_place ? job->ranks[rank].out : job->ranks[rank].in;
}

static struct job run_trial(const struct layout *layout, const struct trial *trial)
{
    size_t len = trial->count * UNIT;
    struct job job = open_job(layout, len, trial->is_in_place ? 0 : len);
    int type = trial->rounds ? VB_FLOAT32 : VB_UINT32;
    for (int i = 0; i < job.size; i++) {
        struct rank *rank = &job.ranks[i];
        for (size_t at = 0; at < VBI_MIN(trial->count, PERIOD); at++)
            memcpy(rank->out + at * UNIT, &(uint32_t){operand(i, at)}, UNIT);
        repeat_period(rank->out, len);
        trial->schedule(&(struct vbi_reduction){
            &rank->coll, vbi_kernel_for(vbi_best_instruction_set(), type, VB_SUM), UNIT, rank->out,
            len, result_of(&job, trial, i), .rounds = trial->rounds, .root = root_of(&job, trial),
            .place = i});
    }
    finish(&job);
    return job;
}

/* The whole result, on which the ranks that have it must agree. The caller frees it. */
static uint8_t *reduce(const struct layout *layout, const struct trial *trial)
{
    struct job job = run_trial(layout, trial);
    size_t len = trial->count * UNIT, block = len / job.size;
    uint8_t *whole = malloc(len + 1);
    memcpy(whole, result_of(&job, trial, root_of(&job, trial)), len);
    for (int i = 0; i < job.size; i++)
        if (trial->schedule == vbi_reduce_scatter)
            memcpy(whole + i * block, result_of(&job, trial, i), block);
        else if (trial->schedule == vbi_all_reduce)
            CHECK(memcmp(result_of(&job, trial, i), whole, len) == 0);
    close_job(&job);
    return whole;
}

static void check_sums(const struct layout *layout, const struct trial *trial)
{
    uint8_t *result = reduce(layout, trial);
    uint32_t *expected = calloc(trial->count + 1, UNIT);
    for (size_t at = 0; at < VBI_MIN(trial->count, PERIOD); at++)
        for (int rank = 0; rank < layout->ranks; rank++)
            expected[at] += operand(rank, at);
    repeat_period((uint8_t *)expected, trial->count * UNIT);
    if (memcmp(result, expected, trial->count * UNIT) != 0)
        FAIL("%zu sums of %d ranks on %d hosts are wrong", trial->count, layout->ranks,
             layout->hosts);
    free(expected);
    free(result);
}

/* Each schedule and radix has one, and a long vector has a last segment that is short. */
static const size_t counts[] = {0, 1, 257, 1001, 4097, 17001, 40001, 140003, 270001};
static const int sizes[] = {2, 3, 4, 6, 8, 9, 14, 16, 24, 37, 64, 65, 112};

static bool is_cheap(size_t count, int size)
{
    return count * size < 1200000;
}

static struct layout layout_of(int size, unsigned kind)
{
    const struct layout layouts[] = {{size, 1, .cpus = 1},
                                     {size, size, .order = BLOCKS},
                                     {size, (size + 3) / 4, .order = BLOCKS},
                                     {size, 1, .order = BLOCKS},
                                     {size, 2, .order = ROUND_ROBIN},
                                     {size, (size + 2) / 3, .order = UNEVEN}};
    return layouts[kind % VBI_COUNT(layouts)];
}

/* The placements take turns. Each call's exact sums are checked, and its rounded ones compared. */
static void try_placements(void (*schedule)(const struct vbi_reduction *call), unsigned compared)
{
    unsigned turn = 0;
    for (const int *size = sizes; size < sizes + VBI_COUNT(sizes); size++) {
        for (size_t i = 0; i < VBI_COUNT(counts) && is_cheap(counts[i], *size); i++, turn++) {
            size_t count = schedule == vbi_reduce_scatter ? counts[i] / *size * *size : counts[i];
            struct layout layout = layout_of(*size, turn);
            check_sums(&layout, &(struct trial){schedule, count, .is_in_place = turn / 6 % 2});
            uint8_t *first = reduce(&layout, &(struct trial){schedule, count, .rounds = true});
            for (unsigned other = 1; other <= compared; other++) {
                layout = layout_of(*size, turn + other);
                uint8_t *again = reduce(
                    &layout, &(struct trial){schedule, count, true, .is_in_place = other % 2});
                if (memcmp(again, first, count * UNIT) != 0)
                    FAIL("%zu sums of %d ranks depend on their placement", count, *size);
                free(again);
            }
            free(first);
        }
    }
}

TEST(an_all_reduce_has_the_same_bits_on_every_rank_and_placement)
{
    try_placements(vbi_all_reduce, 5);
}

TEST(a_reduce_and_a_reduce_scatter_have_the_same_bits_on_every_placement)
{
    try_placements(vbi_reduce, 1);
    try_placements(vbi_reduce_scatter, 1);
}

static void check_port_bytes(struct layout layout, size_t count, bool rounds)
{
    const struct trial trial = {vbi_all_reduce, count, rounds, .is_in_place = true};
    struct job job = run_trial(&layout, &trial);
    for (int host = 0; host < layout.hosts; host++)
        CHECK_EQ(job.sent[host], 2 * count * UNIT * (layout.hosts - 1) / layout.hosts);
    close_job(&job);
}

TEST(a_long_all_reduce_sends_no_more_bytes_between_hosts_than_it_must)
{
    check_port_bytes((struct layout){8, 8, .order = BLOCKS}, 320 * 1024, true);
    check_port_bytes((struct layout){16, 4, .order = BLOCKS}, 320 * 1024, true);
    check_port_bytes((struct layout){24, 3, .order = BLOCKS}, 24 * 1024, true);
    check_port_bytes((struct layout){16, 4, .order = ROUND_ROBIN}, 16 * 1024, false);
}

TEST(a_reduction_of_the_largest_job_needs_few_connections)
{
    static uint8_t vector[VBI_MIB];
    struct vbi_placement *placement = place(&(struct layout){VB_RANKS_MAX, .hosts = VB_RANKS_MAX});
    struct rank rank = {0};
    open_rank(&rank, placement, 0);
    for (size_t len = UNIT; len <= sizeof vector; len *= 8)
        vbi_all_reduce(&(struct vbi_reduction){&rank.coll, NULL, UNIT, vector, len, .out = vector});
    CHECK(count_partners(&rank) < 64);
    close_rank(&rank);
    free(placement);
}
