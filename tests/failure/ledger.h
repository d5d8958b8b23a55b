/* What the library holds: memory, mappings, descriptors, threads and the objects of verbs. */
#ifndef FAILURE_LEDGER_H
#define FAILURE_LEDGER_H

#include <stdint.h>

/* Start to keep it. */
void ledger_open(void);

/* @handle came from the call @name. Handles of all kinds are addresses, or else descriptors. */
void ledger_add(const char *name, uintptr_t handle);

/* One that is not there does nothing. */
void ledger_remove(uintptr_t handle);

/* Fail, naming a call whose result is still held. */
void ledger_expect_empty(void);

#endif
