/*
 * From a name or a rank to the peer's profile.
 *
 * A name's addresses are asked over TCP, in order, each a little after the one before, and the
 * first to answer wins. If none can be reached that way, rdma_cm may still get through.
 */
#pragma once

#include "connect/session.h"

/*
 * 0 means that there is a profile, or else a plan without one. With VB_EAGAIN the session's timer
 * is set. Any other code is final.
 */
int vbi_search_step(struct vbi_session *session);
void vbi_search_stop(struct vbi_session *session);

/* How long a rank's profile may be missing. */
int64_t vbi_search_patience(const struct vbi_session *session);
