/* Choosing among the ways to reach a peer. */
#pragma once

#include "connect/session.h"

/* From the peer's profile. What does not apply goes into the session's notes. */
int vbi_plan_make(struct vbi_session *session, struct vbi_plan *plan);

/* Without a profile: rdma_cm to each of @addresses, or to the GUID of the session's target. */
int vbi_plan_without_profile(struct vbi_session *session, const union vbi_sockaddr *addresses,
                             int count, struct vbi_plan *plan);
void vbi_plan_free(struct vbi_plan *plan);

/* NULL if all are ruled out. */
struct vbi_route *vbi_plan_best(struct vbi_plan *plan);

/* Try other ports before those of @silent, and its other methods before that one. */
void vbi_plan_defer(struct vbi_plan *plan, const struct vbi_route *silent);
void vbi_plan_rule_out(struct vbi_plan *plan, const struct vbi_route *declined);
