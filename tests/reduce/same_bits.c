/* A rounded sum has the same bits on every rank and in every run, whatever else differs. */
#include "trial.h"

#include <fenv.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    RANKS = 6,
    COUNT_MAX = 32 * 1024,
};

/* For leaders, and for halving where the host is not oversubscribed. */
static const size_t counts[] = {200, 2000, 8000, COUNT_MAX};

struct run {
    int number;
    float (*first)[COUNT_MAX]; /* rank 0's results in the first run, shared by all processes */
};

static void sum_and_compare(const struct rank *self)
{
    const struct run *run = self->argument;
    static const int modes[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    for (size_t i = 0; i < COUNT(counts); i++) {
        int turn = self->rank * run->number;
        struct trial trial = {self,
                              ALL_REDUCE,
                              type_of(VB_FLOAT32),
                              VB_SUM,
                              .count = counts[i],
                              .layout = turn % 2,
                              .misalignment = turn % 3,
                              .is_async = turn % 4 == 1};
        usleep(turn % RANKS * 2000);
        fesetround(modes[turn % COUNT(modes)]);
        trial_start(&trial);
        trial_await(&trial, trial.is_async);
        fesetround(FE_TONEAREST);
        if (run->number == 0 && self->rank == 0)
            memcpy(run->first[i], trial.out, counts[i] * sizeof(float));
        OK(vb_barrier(self->group, NULL));
        CHECK_MEM(trial.out, run->first[i], counts[i] * sizeof(float));
        trial_finish(&trial);
    }
}

TEST(transport_placement_arrival_order_and_rounding_mode_change_no_bit)
{
    static const char *const transports[] = {"shm", "tcp", "rdma"};
    static const char *const hosts[] = {"1", "3", "6"};
    struct run run = {.first = mmap(NULL, COUNT(counts) * sizeof *run.first, PROT_READ | PROT_WRITE,
                                    MAP_SHARED | MAP_ANONYMOUS, -1, 0)};
    CHECK(run.first != MAP_FAILED);
    for (; run.number < (int)COUNT(transports); run.number++) {
        setenv("VERBENA_TRANSPORTS", transports[run.number], 1);
        setenv("TEST_HOSTS", hosts[run.number], 1);
        CHECK(job_run((struct job){.size = RANKS, .run = sum_and_compare, .argument = &run}));
    }
}
