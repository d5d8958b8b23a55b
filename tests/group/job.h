/* Jobs for tests: each rank is a forked process, and the test's own process opens no card. */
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
    struct meeting *meeting;
};

struct job {
    int size;
    void (*play)(const struct rank *self);
    const void *argument;
    uint32_t timeout_ms; /* of each context; by default long enough for any machine */
    bool has_victim;     /* a rank that does not end by itself, or not well */
    int victim;
    bool may_close_badly;
};

/* Whether every rank but the victim played its part and closed. */
bool job_run(struct job job);

/* For a rank that `verbena run -n` or `mpirun` started. */
void job_play_launched(void (*play)(const struct rank *self));

/* How many ranks have come to job_meet(), in all. */
int job_arrivals(const struct rank *self);

/* Count this rank as come; then, for a meeting, wait until @total have, outside the library. */
void job_arrive(const struct rank *self);
void job_await(const struct rank *self, int total);

/* Whether vb_error() holds the text that the arguments make. */
bool error_says(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
