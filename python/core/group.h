/* verbena.Group, and Context.join(). */
#pragma once

#include "context.h"

struct group {
    struct handle handle;
    int rank, size;
};

extern const PyMethodDef join_methods[];

/* In messages.c, collectives.c and reductions.c. */
extern const PyMethodDef group_message_methods[], collective_methods[], reduction_methods[];

bool group_init(PyObject *module);
