/*
 * A group's collective calls, which it carries out one at a time, in the order of their making.
 *
 * A blocking call with none before it is direct: its thread carries out each step as the algorithm
 * gives it. Any other call is recorded and queued, and a callback of the worker carries it out.
 *
 * An interrupt pauses a blocking call that has begun. It lets go of the program's buffers, and
 * stays first in the queue until the program makes the same call again, which takes over its steps.
 */
#pragma once

#include "group/schedule.h"

struct vbi_queue {
    bool has_direct_call;
    bool is_pausing; /* the first call, whose thread waits for its transfers to stop */
    struct vbi_coll direct;
    struct vbi_run_terms direct_terms;
    const struct vbi_thread *direct_thread;
    int64_t direct_ask_at; /* as in struct vbi_wait, for all waits of the direct call */
    unsigned direct_waits;
    struct vbi_list calls; /* recorded */
    unsigned count, timed_count;
    struct vbi_callback callback;
    const struct vbi_transfer *awaited; /* by the first of `calls`; may be NULL */
    int64_t review_at, linger_until;
    vb_ep *reporter;         /* has no peer, and only carries the events of async calls */
    struct vbi_op *writable; /* the event that is owed after VB_EAGAIN */
    struct vbi_run run;      /* last, and not cleared, so that a small group touches little of it */
};

/* Give @group its queue. */
int vbi_queue_open(vb_group *group);

static inline bool vbi_queue_is_idle(const struct vbi_queue *queue)
{
    return !queue->has_direct_call && !queue->count;
}

/* Begin to record a call. vbi_queue_submit() must follow a success. */
int vbi_queue_record(struct vbi_queue *queue, const struct vbi_run_terms *terms, const vb_op *op,
                     struct vbi_coll **coll);

/* Queue it, and unless it is async, wait for its outcome. */
int vbi_queue_submit(struct vbi_coll *coll);

/* The direct call is interrupted: record its remaining steps. Without memory it fails instead. */
void vbi_queue_record_rest(struct vbi_queue *queue);

/* Then undo or pause it. Gives VB_EINTR. */
int vbi_queue_submit_rest(struct vbi_queue *queue);

/* The failure of a call that is interrupted, with what the program may do next. */
int vbi_queue_fail_interrupted(const vb_group *group, enum vbi_call_kind kind);

/* Have the first call look again, as after an alert. */
static inline void vbi_queue_wake(struct vbi_queue *queue)
{
    if (queue->count)
        vbi_callback_schedule(&queue->run.group->ctx->worker, &queue->callback);
}

/* Once it is idle for good. */
void vbi_queue_close(struct vbi_queue *queue);
