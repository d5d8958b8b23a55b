/*
 * The last way to reach a peer's memory, where the kernel allows no other: the visitor asks the
 * peer's service thread, and the bytes pass through a buffer in the arena.
 */
#ifndef FABRIC_MEMORY_PROXY_H
#define FABRIC_MEMORY_PROXY_H

#include "memory/transfer.h"
#include "shared/shared.h"

enum copy_result proxy_copy(struct accessor *accessor, enum direction direction,
                            const struct place *place, struct cursor *local, size_t length);
enum copy_result proxy_atomic(struct accessor *accessor, const struct place *place,
                              const struct atomic_op *op, uint64_t *old);

/* Do what visitors have asked of this process. Any thread may, whatever locks it holds. */
void proxy_serve(void);

/* Wait for the errand that another thread of this process may be running. */
void proxy_await(void);

bool proxy_is_requested(struct accessor *accessor);

void proxy_after_fork(void);

#endif
