/* Listeners, and the requests that wait at them. */
#ifndef VBI_API_LISTENER_H
#define VBI_API_LISTENER_H

#include "api/endpoint.h"

/* Take a request that ended before it was answered off its listener. */
void vbi_listener_drop(vb_ep *ep);

#endif
