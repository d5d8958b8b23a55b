/*
 * The last resort for reaching a peer's memory, when the kernel allows no other: the accessor asks
 * the peer's service thread to copy, and the bytes pass through a buffer in the shared heap.
 */
#ifndef FABRIC_MEMORY_PROXY_H
#define FABRIC_MEMORY_PROXY_H

#include "memory/transfer.h"
#include "shared/shared.h"

enum copy_result proxy_copy(struct accessor *accessor, enum direction direction,
                            const struct place *place, struct cursor *local, size_t length);
enum copy_result proxy_atomic(struct accessor *accessor, const struct place *place,
                              const struct atomic_op *op, uint64_t *old);

/* Serve the requests made to this process. Any thread may call it, whatever locks it holds. */
void proxy_serve(void);

/* Wait for the request that another thread of this process may be serving. */
void proxy_await(void);

bool proxy_is_requested(struct accessor *accessor);

void proxy_after_fork(void);

#endif
