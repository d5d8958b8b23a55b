/* Finds leaks by tracking memory, mappings, descriptors, threads and the objects of verbs. */
#ifndef FAILURE_LEAKS_H
#define FAILURE_LEAKS_H

#include <stdint.h>

/* Start tracking. */
void leaks_start(void);

/* @handle came from the call @name. Handles of all kinds are addresses, or else descriptors. */
void leaks_track(const char *name, uintptr_t handle);

/* An unknown @handle is ignored. */
void leaks_untrack(uintptr_t handle);

/* Fail, naming a call whose result is still held. */
void leaks_expect_none(void);

#endif
