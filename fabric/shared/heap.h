/* Memory in the shared file, for queues that peers write. Each process has its own chunks. */
#ifndef FABRIC_SHARED_HEAP_H
#define FABRIC_SHARED_HEAP_H

#include <stddef.h>

/* Zeroed and aligned to a cache line, or NULL. */
void *heap_alloc(size_t bytes);

/* Free a block once no remote access can be using it. It must already be unreachable. */
void heap_retire(void *block, size_t bytes);

/* Call @release once all current remote accesses to or by this process have ended. */
void retire(void (*release)(void *block, size_t bytes), void *block, size_t bytes);

void heap_after_fork(void);

#endif
