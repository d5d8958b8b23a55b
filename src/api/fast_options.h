/* What the fast paths of the public calls ask before they take a call. */
#pragma once

#include "protocol/worker.h"

#include <verbena/base.h>

static inline bool vbi_is_signalled(const struct vbi_worker *worker)
{
    return atomic_load_explicit(&worker->is_signalled, memory_order_relaxed);
}

/* Whether the fast paths can read @op, and it has no tag. A program of 1.0 has a shorter one. */
static inline bool vbi_is_untagged(const vb_op *op)
{
    return op->size == sizeof *op ? !(op->tag | op->ignore) : op->size == offsetof(vb_op, tag);
}

static inline bool vbi_asks_for_tag(const vb_op *op)
{
    return op && op->flags & VB_TAGGED;
}

/* A call that yields no event needs no record once its message is posted. */
static inline bool vbi_is_quiet(const vb_op *op)
{
    return !op->flags || (op->flags & ~VB_MORE) == (VB_ASYNC | VB_QUIET);
}

static inline bool vbi_has_event(const vb_op *op)
{
    return (op->flags & ~VB_MORE) == VB_ASYNC;
}
