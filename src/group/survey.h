/*
 * How a group learns its placement. Joining may wait for no other rank, so the ranks exchange their
 * sites at the start of the first collective call that needs them, and that would wait for other
 * ranks anyway. A part's follows from its parent's.
 */
#pragma once

#include "group/call.h"
#include "group/placement.h"

/* It may read `coll->group->placement`. @coll may be another than that given with @arguments. */
typedef void vbi_algorithm_fn(struct vbi_coll *coll, const void *arguments);

VBI_COLD void vbi_survey(struct vbi_coll *coll);

/* Run @algorithm in a stage, with a copy of the @len bytes of @arguments. */
VBI_COLD void vbi_coll_postpone(struct vbi_coll *coll, vbi_algorithm_fn *algorithm,
                                const void *arguments, size_t len);

/* Run @algorithm once the placement is known. The @len bytes of @arguments may be on the stack. */
static inline void vbi_coll_with_placement(struct vbi_coll *coll, vbi_algorithm_fn *algorithm,
                                           const void *arguments, size_t len)
{
    if (VBI_LIKELY(coll->group->placement)) {
        algorithm(coll, arguments);
    } else {
        vbi_survey(coll);
        vbi_coll_postpone(coll, algorithm, arguments, len);
    }
}

/*
 * For a call that its senders may leave before the others enter it, which a survey would prevent.
 * @algorithm finds the placement only if an earlier call has learnt it, and so alike at all ranks.
 */
static inline void vbi_coll_without_survey(struct vbi_coll *coll, vbi_algorithm_fn *algorithm,
                                           const void *arguments, size_t len)
{
    if (VBI_LIKELY(coll->group->placement) || !coll->schedule)
        algorithm(coll, arguments);
    else
        vbi_coll_postpone(coll, algorithm, arguments, len);
}
