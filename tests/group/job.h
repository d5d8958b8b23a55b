/*
 * Jobs for tests: each rank is a forked process, and the test's own process opens no card.
 *
 * With TEST_HOSTS=N the ranks take the names of N hosts in turn, so that collectives choose their
 * algorithms as on a cluster. That works over RDMA only.
 */
#ifndef TESTS_GROUP_JOB_H
#define TESTS_GROUP_JOB_H

#include "harness/harness.h"

#include <stdatomic.h>
#include <verbena.h>

struct rank {
    vb_ctx *ctx;
    vb_group *group;
    int rank, size;
    const vb_group_options *options; /* with which it joined */
    const void *argument;
    struct counter *counter;
};

struct job {
    int size;
    void (*run)(const struct rank *self);
    const void *argument;
    uint32_t timeout_ms; /* of each context; by default long enough for any machine */
    uint64_t intake_bytes;
    bool has_victim; /* a rank that hangs or is killed */
    int victim;
    bool may_close_badly;
    bool is_crowded; /* all ranks are on one CPU of one host */
};

/* Whether every rank but the victim passed and closed its context. */
bool job_run(struct job job);

/* For a rank that `verbena run -n` or `mpirun` started. */
void job_run_launched(void (*run)(const struct rank *self));

/* The total number of calls of job_arrive(), by all ranks. */
int job_arrivals(const struct rank *self);

/* Add 1 to that counter; wait until it reaches @total. Neither calls the library. */
void job_arrive(const struct rank *self);
void job_await(const struct rank *self, int total);

/* Whether vb_error() holds the text that the arguments make. */
bool error_says(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
