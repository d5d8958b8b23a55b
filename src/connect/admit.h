/* The accepting end: from a request to the session that it belongs to. */
#ifndef VBI_CONNECT_ADMIT_H
#define VBI_CONNECT_ADMIT_H

#include "connect/wireup.h"

/* The agent's `requested`. */
int vbi_admit(struct vbi_wireup *wireup, const struct vbi_message *request);

#endif
