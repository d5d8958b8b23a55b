/* A collective call as a list of steps: recorded when it is made, and carried out in its turn. */
#pragma once

#include "group/run.h"

struct vbi_coll;

/* A part of an algorithm. */
typedef void vbi_stage_fn(struct vbi_coll *coll, void *buf, size_t len, int root);

enum {
    VBI_COPY_SLICE = 4 << 20 /* of a longer copy; other threads get the lock between two */
};

enum vbi_step_kind {
    VBI_STEP_SEND,
    VBI_STEP_RECV,
    VBI_STEP_RECV_OPERAND, /* into `from` */
    VBI_STEP_AWAIT_SENDS,  /* until `len` are left */
    VBI_STEP_AWAIT_RECEIVES,
    VBI_STEP_LIMIT_RECEIVES, /* until any `len` are left */
    VBI_STEP_COPY,
    VBI_STEP_COMBINE,
    VBI_STEP_STAGE, /* which records the steps that take its place */
};

struct vbi_step {
    enum vbi_step_kind kind;
    int rank;
    void *to;
    const void *from, *other;
    size_t len;
    union {
        vbi_combine_fn *combine;
        vbi_stage_fn *stage;
    };
};

struct vbi_schedule {
    struct vbi_step *steps;
    size_t count, capacity, next;
    struct iovec *buffers; /* the program's */
    size_t buffer_count, buffer_capacity;
    bool lacks_memory; /* so it is not complete */
};

/* What an algorithm is given. */
struct vbi_coll {
    vb_group *group;
    int rank, size;
    struct vbi_run *run;
    struct vbi_schedule *schedule; /* NULL if each step is carried out at once */
    struct vbi_scratch *scratch;
    uint64_t digest; /* of the arguments that are not in the signature */
};

struct vbi_scratch {
    struct vbi_scratch *next;
    max_align_t bytes[];
};

static inline void vbi_scratch_free(struct vbi_coll *coll)
{
    for (struct vbi_scratch *scratch; (scratch = coll->scratch); free(scratch))
        coll->scratch = scratch->next;
}

/* False if the schedule lacks memory. */
bool vbi_schedule_add(struct vbi_schedule *schedule, const struct vbi_step *step);
void vbi_schedule_add_buffer(struct vbi_schedule *schedule, const void *buf, size_t len);

/*
 * Carry out steps, up to a transfer that must end first. Gives NULL once the call is done or has
 * failed, and also after one slice of a long copy.
 */
const struct vbi_transfer *vbi_schedule_advance(struct vbi_coll *coll);

static inline bool vbi_schedule_has_steps(const struct vbi_schedule *schedule)
{
    return schedule->next < schedule->count;
}

/* Replace the steps of @to with those that @from has yet to carry out. */
void vbi_schedule_move_steps(struct vbi_schedule *to, struct vbi_schedule *from);

void vbi_schedule_free(struct vbi_schedule *schedule);
