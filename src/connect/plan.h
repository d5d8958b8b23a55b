/* A session's routes: the chooser's pairs, each with the methods that apply to it. */
#pragma once

#include "connect/session.h"

enum {
    VBI_TIMED_OUT = 2 /* what a route's own silence adds to its penalty; a hint against it adds 1 */
};

/* For the transport that choice.h gives. What does not apply goes into the session's notes. */
int vbi_plan_make(struct vbi_session *session);

/* Without a profile: rdma_cm to each address of the session's target, or to its GUID. */
int vbi_plan_without_profile(struct vbi_session *session);
void vbi_plan_free(struct vbi_plan *plan);

/* Whether @route is to be tried before @other, which comes earlier in their plan. */
bool vbi_route_is_preferred(const struct vbi_route *route, const struct vbi_route *other);

/* Try other pairs before that of @silent, and unless its path is at fault, its other methods. */
void vbi_plan_defer(struct vbi_plan *plan, const struct vbi_route *silent, bool is_path_at_fault);

/* Try other ports before those of @lost. */
void vbi_plan_suspect(struct vbi_plan *plan, const struct vbi_route *lost);
void vbi_plan_rule_out(struct vbi_plan *plan, const struct vbi_route *declined, bool by_any_method);
