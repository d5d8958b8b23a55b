/* Freeing memory that a visitor may still be in (remote_access.h). */
#ifndef FABRIC_SHARED_RETIRE_H
#define FABRIC_SHARED_RETIRE_H

#include <stddef.h>

/* Call @release once every visit in or by this process that is under way now has ended. */
void retire(void (*release)(void *block, size_t bytes), void *block, size_t bytes);

/* Release what has become safe. */
void retired_collect(void);

void retired_after_fork(void);

#endif
