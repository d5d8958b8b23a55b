/* verbena.Membership, and Context.join_multicast(). */
#pragma once

#include "core.h"

extern const PyMethodDef join_multicast_methods[];
extern const PyMethodDef multicast_message_methods[]; /* in messages.c */

bool multicast_init(PyObject *module);
