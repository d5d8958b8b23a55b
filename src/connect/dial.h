/* The dialling end of a session: find the peer, then try one route after another. */
#ifndef VBI_DIAL_H
#define VBI_DIAL_H

#include "connect/session.h"

/* Do what is next: look for the peer, or start an attempt at the main rail or at a further one. */
void vbi_dial_step(struct vbi_session *session);

void vbi_dial_hear_failure(struct vbi_session *session, const struct vbi_wireup *rail);

/* Fail the first connect, saying what became of each way that was tried. */
void vbi_dial_give_up(struct vbi_session *session, bool is_out_of_time);

/* Free what dialling held, and let the next session into the window. */
void vbi_dial_stop(struct vbi_session *session);

int vbi_dial_learn_profile(struct vbi_session *session, const uint8_t *bytes, size_t len);

/* Set the session's timer for the next try, a little later each time, up to @most_ns. */
void vbi_dial_pause(struct vbi_session *session, int64_t first_ns, int64_t most_ns);

/*
 * In search.c: get the profile of the session's target or rank. 0 means that there is a profile, or
 * else a blind plan. With VB_EAGAIN the session's timer is set. Any other code is final.
 */
int vbi_search_step(struct vbi_session *session);
void vbi_search_stop(struct vbi_session *session);

#endif
