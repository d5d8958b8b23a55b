/*
 * The schedules of reductions. The order in which operands are combined rests only on what all
 * ranks agree on, and never on which message comes first.
 */
#pragma once

#include "group/call.h"
#include "group/combine.h"

struct vbi_reduction {
    struct vbi_coll *coll;
    vbi_kernel *kernel;
    size_t unit; /* the size of an element */
    const uint8_t *in;
    size_t len;   /* of @in */
    uint8_t *out; /* NULL on a rank that gets no result */
    bool has_mem;
};

enum {
    /*
     * Long enough to hide the cost of a transfer, and short enough to stay in the cache. While a
     * schedule reuses buffers its segments are too long to leave at once, so awaits count them.
     */
    VBI_REDUCTION_SEGMENT = 256 * 1024,
};

/* The buffers of a call's segments. NULL if the call has failed. */
static inline uint8_t *vbi_reduction_scratch(const struct vbi_reduction *call, size_t len)
{
    struct vbi_coll *coll = call->coll;
    struct vbi_domain *domain = coll->group->ctx->worker.domain;
    uint8_t *pinned =
        call->has_mem ? vbi_pinned_scratch_get(&coll->run->pinned_scratch, domain, len) : NULL;
    return pinned ? pinned : vbi_coll_scratch(coll, len);
}

static inline void vbi_reduction_combine(const struct vbi_reduction *call, uint8_t *out,
                                         const uint8_t *a, const uint8_t *b, size_t len)
{
    vbi_coll_combine(call->coll, call->kernel, out, a, b, len);
}
