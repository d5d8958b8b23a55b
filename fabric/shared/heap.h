/* Blocks of the shared arena, for queues that peers write. Each process has its own chunks. */
#ifndef FABRIC_SHARED_HEAP_H
#define FABRIC_SHARED_HEAP_H

#include <stddef.h>

/* Zeroed and aligned to a cache line, or NULL. */
void *heap_alloc(size_t bytes);

/* Free a block once no visitor can be in it. No new visitor may be able to find it. */
void heap_retire(void *block, size_t bytes);

/* Call @release once every visit in or by this process that is under way now has ended. */
void retire(void (*release)(void *block, size_t bytes), void *block, size_t bytes);

void heap_after_fork(void);

#endif
