/* Waiting until other threads have stopped using something that this process has withdrawn. */
#ifndef FABRIC_MEMORY_ACCESS_WAIT_H
#define FABRIC_MEMORY_ACCESS_WAIT_H

#include <stdbool.h>
#include <stdint.h>

/*
 * Wait until nobody is using this process's queue pair or key. The second also waits for this
 * process's own senders, which read and write local buffers during their visits.
 */
void accessors_await_qp(uint32_t number);
void accessors_await_key(uint32_t key);

/* The same for all keys. During a visit of the calling thread it does nothing. */
void accessors_await_memory(void);

/* Wait for all who are in this process now. Returns false if one is suspended there. */
bool accessors_await_all(void);

#endif
