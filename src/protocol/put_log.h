/* What a run of short puts keeps of each, to post it again after a failure. See put_run.h. */
#pragma once

#include "protocol/work.h"

struct vbi_logged_put {
    uint64_t address, len;
    uint8_t bytes[];
};

static inline size_t vbi_logged_put_size(size_t len)
{
    return sizeof(struct vbi_logged_put) + VBI_ROUND_UP(len, sizeof(uint64_t));
}

/* The oldest put of @run that may not have arrived, or NULL. */
static inline const struct vbi_logged_put *vbi_put_log_first(const struct vbi_work *run)
{
    return run->log.first_id <= run->id ? (const void *)run->log.first : NULL;
}

/* How many sends or puts @work stands for. A batch is part of one list. */
static inline uint64_t vbi_work_call_count(const struct vbi_work *work)
{
    return work->log.first ? work->id + 1 - work->log.first_id : 1;
}

static inline void vbi_put_log_drop_first(struct vbi_work *run)
{
    run->log.first += vbi_logged_put_size(vbi_put_log_first(run)->len);
    run->log.first_id++;
    run->order++;
}

/* Drop the puts that @queue has completed, if it is the one that @run was posted to. */
static inline void vbi_put_log_acknowledge(struct vbi_work *run, const struct vbi_send_queue *queue)
{
    if ((run->id ^ queue->completed) >> VBI_QUEUE_ID_SHIFT)
        return;
    while (vbi_put_log_first(run) && run->log.first_id < queue->completed)
        vbi_put_log_drop_first(run);
}
