/* The collective part of chaos.c: a thread of each worker is a rank, in a new job each round. */
#ifndef CHAOS_JOB_H
#define CHAOS_JOB_H

#include <stdbool.h>
#include <verbena.h>

struct chaos_job {
    vb_ctx *share; /* the worker's own context */
    unsigned rank, size, round;
    uint64_t seed;
    bool may_fail;
};

/* Join, and make random collective calls whose every byte is checked. */
void chaos_job_start(struct chaos_job job);

/* Ask the job to end. Returns whether this rank has left it, or was in none. */
bool chaos_job_stop(void);

#endif
