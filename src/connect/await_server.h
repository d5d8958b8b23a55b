/*
 * VB_AWAIT_SERVER: dialling in rounds until the session's deadline. A round that finds no server is
 * forgotten wholly, so the one that finds it chooses transport and method as a first connect would.
 */
#pragma once

#include "connect/session.h"

/* Have @session wait for its server. It has begun to dial, with the whole time as its timeout. */
void vbi_await_server(struct vbi_session *session);

/* Whether a round has gone on for so long, with no sign of a server, that the next should begin. */
bool vbi_await_round_is_stale(const struct vbi_session *session);

/* Dialling has failed with @code. Gives 0 if another round will follow, or else the failure. */
int vbi_await_next_round(struct vbi_session *session, int code);
