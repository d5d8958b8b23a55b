/*
 * Work of a higher layer that the data path drives, such as an async collective call.
 *
 * A callback runs at the end of vbi_worker_run(), so it may submit operations. It must not block.
 */
#pragma once

#include "protocol/worker.h"

struct vbi_callback {
    void (*run)(struct vbi_callback *callback);
    struct vbi_node node, timer_node;
    int64_t at;
};

/* Have the next vbi_worker_run() call it. */
static inline void vbi_callback_schedule(struct vbi_worker *worker, struct vbi_callback *callback)
{
    vbi_append_once(&worker->callbacks.due, &callback->node);
    worker->has_tasks = true;
}

/* The same once it is @at, in place of any time that was set before. */
void vbi_callback_schedule_at(struct vbi_worker *worker, struct vbi_callback *callback, int64_t at);

void vbi_callback_cancel(struct vbi_callback *callback);

/* For progress.c: schedule those whose time has come; run those that are scheduled. */
void vbi_callbacks_expire(struct vbi_worker *worker);
void vbi_callbacks_run(struct vbi_worker *worker);
