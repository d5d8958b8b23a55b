/*
 * How a group learns its placement. Joining may wait for no other rank, so the ranks exchange their
 * sites at the start of the first collective call that needs them. A part's follows from its
 * parent's.
 */
#pragma once

#include "group/call.h"
#include "group/placement.h"

/* It may read `coll->group->placement`. @coll may be another than that given with @arguments. */
typedef void vbi_algorithm_fn(struct vbi_coll *coll, const void *arguments);

VBI_COLD void vbi_survey_then(struct vbi_coll *coll, vbi_algorithm_fn *algorithm,
                              const void *arguments, size_t len);

/* Run @algorithm once the placement is known. The @len bytes of @arguments may be on the stack. */
static inline void vbi_coll_with_placement(struct vbi_coll *coll, vbi_algorithm_fn *algorithm,
                                           const void *arguments, size_t len)
{
    if (VBI_LIKELY(coll->group->placement))
        algorithm(coll, arguments);
    else
        vbi_survey_then(coll, algorithm, arguments, len);
}
