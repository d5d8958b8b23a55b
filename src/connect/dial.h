/* The dialling end of a session: find the peer, then try one route after another. */
#pragma once

#include "connect/wireup.h"

/* If one of these three calls fails, the session has failed. */

/* Do what is next: look for the peer, or start an attempt at the main rail or at a further one. */
int vbi_dial_step(struct vbi_session *session);
int vbi_dial_on_failure(struct vbi_session *session, const struct vbi_wireup *wireup);

/* Fail the first connect, saying what became of each way that was tried. */
int vbi_dial_give_up(struct vbi_session *session, bool is_out_of_time);

/* Free what dialling held, and let the next session into the window. */
void vbi_dial_stop(struct vbi_session *session);
