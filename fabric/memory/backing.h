/* What lies under memory that is being registered. These need the control lock. */
#ifndef FABRIC_MEMORY_BACKING_H
#define FABRIC_MEMORY_BACKING_H

#include "memory/keys.h"

/*
 * Check that the range is mapped, and fill in @place. If it lies in one shared mapping of a file
 * that peers could open, offer them that file until backing_release().
 *
 * Returns 0, or EFAULT with *@problem set to a clause.
 */
int backing_find(uintptr_t address, size_t length, bool writable, struct place *place,
                 const char **problem);
void backing_release(const struct place *place);

/* In the child of a fork. */
void backing_forget(void);

#endif
