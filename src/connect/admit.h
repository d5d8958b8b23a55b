/* The accepting end: from a request to the session that it belongs to. */
#pragma once

#include "connect/wireup.h"

/* The handler of vbi_agent_events.requested. */
int vbi_admit(struct vbi_wireup *wireup, const struct vbi_message *request);
