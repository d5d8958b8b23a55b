/* The fabric's own threads, which last as long as the process. */
#ifndef FABRIC_BASE_THREAD_H
#define FABRIC_BASE_THREAD_H

#include <stdbool.h>

/* Start one, with every signal blocked. Cancellation must be off. Returns 0 or an errno value. */
int thread_start(void *(*run)(void *), void *argument, const char *name);

/* Whether the main thread has ended, and every other thread of the program too. */
bool only_fabric_threads_remain(void);

#endif
