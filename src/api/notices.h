/* Where the two threads meet: notices from the private thread, and the data path's news for it. */
#ifndef VBI_API_NOTICES_H
#define VBI_API_NOTICES_H

#include "protocol/worker.h"

extern const struct vbi_hooks vbi_endpoint_hooks;

#endif
