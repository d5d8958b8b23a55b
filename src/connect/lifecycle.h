/* Creating a session, and keeping it connected as its wireups succeed and fail. */
#pragma once

#include "connect/session.h"

/* The session holds a reference to itself until it is over. */
int vbi_session_create(struct vbi_agent *agent, const struct vbi_terms *terms,
                       struct vbi_session **session);

/* Start connecting: to @target, or else to the session's rank unless that is dialling us. */
int vbi_session_dial(struct vbi_session *session, const struct vbi_target *target);

/* The program of a VB_ASK listener has accepted the request. */
void vbi_session_accept(struct vbi_session *session);

/* The data path has lost the link of the wireup with this name. */
void vbi_session_lose_rail(struct vbi_session *session, uint64_t name);

void vbi_session_on_connected(struct vbi_wireup *wireup);
void vbi_session_on_closed(struct vbi_wireup *wireup);
void vbi_session_on_port_change(struct vbi_session *session);
