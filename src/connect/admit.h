/* The accepting end: from a request to the session that it belongs to. */
#pragma once

#include "connect/wireup.h"

/* The agent's `requested`. */
int vbi_admit(struct vbi_wireup *wireup, const struct vbi_message *request);
