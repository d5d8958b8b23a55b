/* verbena.Memory, DeviceMemory and DeviceView; and keys. */
#pragma once

#include "buffer.h"
#include "handle.h"

extern const PyMethodDef register_methods[]; /* in register.c */

bool memory_init(PyObject *module);

/* Make one whose `raw` is an empty region, for the caller to register. */
struct handle *memory_new(struct context *context, bool is_device);

bool memory_is_host(PyObject *object);
bool memory_is_device(PyObject *object);
bool memory_hold_device(struct buffer *buffer, PyObject *object);

/* A copy of a key, checked as one from a peer. */
struct key {
    uint8_t bytes[VB_KEY_MAX];
    uint64_t region_len;
};

int to_key(PyObject *object, struct key *key);
