/* Waiting until other threads have stopped using something that this process has withdrawn. */
#ifndef FABRIC_MEMORY_ACCESS_WAIT_H
#define FABRIC_MEMORY_ACCESS_WAIT_H

#include <stdbool.h>
#include <stdint.h>

/*
 * Wait until no access uses this process's queue pair or key. The second also waits for this
 * process's own senders, which use local buffers during their accesses.
 */
void accessors_await_qp(uint32_t number);
void accessors_await_key(uint32_t key);

/* The same for all keys. It does nothing if the calling thread is itself in an access. */
void accessors_await_memory(void);

/* Wait for all current accesses to this process. Returns false if one is suspended. */
bool accessors_await_all(void);

#endif
