/* The dialling end of a session: find the peer, then try its routes. */
#pragma once

#include "connect/session.h"

/*
 * Do what is next: look for the peer, or start attempts at the main rail or at further ones. If
 * this fails, the session has failed.
 */
int vbi_dial_step(struct vbi_session *session);

/* Free what dialling held, and let the next session into the window. */
void vbi_dial_stop(struct vbi_session *session);
