/* Finding the mappings and files that back a new region. These need the control lock. */
#ifndef FABRIC_MEMORY_BACKING_H
#define FABRIC_MEMORY_BACKING_H

#include "memory/transfer.h"

/*
 * Check that the range is mapped, fill in @place, and tell whether any of it is shared. If it lies
 * in one shared mapping of a file that peers can open, offer them the file until backing_release().
 * Returns NULL, or the problem as a clause.
 */
const char *backing_find(uintptr_t address, size_t length, bool writable, struct place *place,
                         bool *is_shared);
void backing_release(const struct place *place);

/*
 * If the range lies in one PROT_NONE shared mapping of a memfd that is still open, return an O_PATH
 * descriptor of it for raw_close(), and the range's offset. Otherwise return -1.
 */
int backing_open_device_memory(uintptr_t address, size_t length, uint64_t *offset);

void backing_after_fork(void);

#endif
