/* verbena.Listener, and Context.listen(). */
#pragma once

#include "context.h"

extern const PyMethodDef listen_methods[];

bool listener_init(PyObject *module);

/* Peers have connected: try the async accepts that wait for one. This sets no exception. */
void listener_serve_accepts(struct context *context);
