/*
 * Limits on how many sessions dial at once, so that a storm swamps neither end.
 *
 * First connects share one window. Connected sessions take turns in another, where a recovery's
 * first turn goes before the rest. Each peer has its own in front of that, so that the many
 * connections to one dead peer do not all take a turn.
 *
 * Ranks that dial each other within a host share its processors, and the kernel's limit on
 * descriptors in flight. So their first connects also pass a small window.
 */
#pragma once

#include "connect/session.h"

/* 0 if @session has its places. After VB_EAGAIN, its timer fires when it has got one. */
int vbi_window_enter(struct vbi_session *session);
void vbi_window_leave(struct vbi_session *session);

/* The same for the small window. The second call gives that place up once its turn is over. */
int vbi_window_enter_this_host(struct vbi_session *session);
void vbi_window_limit_turn(struct vbi_session *session);

static inline bool vbi_window_is_awaited(const struct vbi_session *session)
{
    return vbi_listed(&session->window.node);
}
