/* What an endpoint tells of itself. */
#ifndef VBI_API_QUERY_H
#define VBI_API_QUERY_H

#include "api/endpoint.h"

/* Keep the description of a new main link. */
void vbi_ep_remember(vb_ep *ep, const struct vbi_link *link);

#endif
