/*
 * The last way to reach a peer's memory, where the kernel allows no other: the visitor asks the
 * peer's service thread, and the bytes pass through a buffer in the arena.
 */
#ifndef FABRIC_MEMORY_ERRAND_H
#define FABRIC_MEMORY_ERRAND_H

#include "memory/transfer.h"
#include "shared/shared.h"

enum copy_result errand_copy(struct visitor *visitor, enum direction direction,
                             const struct place *place, struct cursor *local, size_t length);
enum copy_result errand_atomic(struct visitor *visitor, const struct place *place,
                               const struct atomic_op *op, uint64_t *old);

/* Do what visitors have asked of this process. Any thread may, whatever locks it holds. */
void errands_run(void);

/* Wait for the errand that another thread of this process may be running. */
void errands_await(void);

bool errand_is_asked(struct visitor *visitor);

/* In the child of a fork. */
void errands_forget(void);

#endif
