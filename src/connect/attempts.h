/*
 * Starting a session's wireups along its plan, doubtful routes side by side.
 *
 * Wireups that overlap are siblings of one attempt. The acceptor runs them all, and connects the
 * first whose probe arrives. A pair that has answered gets no siblings, and nor does a sure one
 * until some pair has timed out.
 */
#pragma once

#include "connect/wireup.h"

typedef bool vbi_route_filter(const struct vbi_session *session, const struct vbi_route *route);

/* The best route that is not ruled out and passes @filter, or NULL. */
const struct vbi_route *vbi_best_route(const struct vbi_session *session, vbi_route_filter *filter);

/* Start what is due. VB_EAGAIN, with no text, if nothing is under way and no route is left. */
int vbi_attempts_start(struct vbi_session *session, vbi_route_filter *filter);

/* Remember that ports like those of @route reach each other, so that they are no longer in doubt.
 */
void vbi_attempts_trust(struct vbi_agent *agent, const struct vbi_route *route);

/* Wait a little, and longer each time, before dialling again. */
void vbi_attempts_pause(struct vbi_session *session);
