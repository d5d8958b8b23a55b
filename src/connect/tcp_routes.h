/* The routes of the tcp transport: one for each address at which the peer may listen. */
#pragma once

#include "connect/session.h"

/* Fill the session's plan, which is empty, best first. */
int vbi_tcp_routes_add(struct vbi_session *session);
