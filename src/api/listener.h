/* Listeners, and the requests that wait at them. */
#pragma once

#include "api/endpoint.h"

/* Take a request that ended before it was answered off its listener. */
void vbi_listener_drop(vb_ep *ep);

/* Drop one reference. */
void vbi_listener_let_go(vb_listener *listener);
