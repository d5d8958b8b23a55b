/* verbena.Endpoint, and the methods of Context that connect. */
#pragma once

#include "operation.h"

extern const PyMethodDef connect_methods[];

/* In messages.c and one_sided.c. */
extern const PyMethodDef endpoint_message_methods[], one_sided_methods[];

bool endpoint_init(PyObject *module);

/* Make one whose `raw` is the caller's to set. Its parent is a context, or the group that owns it.
 */
struct handle *endpoint_new(struct handle *parent);

/* The result of a connect or an accept. */
PyObject *endpoint_made(struct operation *op);

/* For a handle_kind. @flags are vb_ep_close()'s. */
bool endpoint_close(struct handle *handle, int flags);

/* Private data, as the argument `data` gives it. */
struct private_data {
    uint8_t bytes[VB_DATA_MAX];
    size_t len;
};

int to_private_data(PyObject *object, struct private_data *data);
