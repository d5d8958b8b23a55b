/*
 * Moving bytes to and from a peer's memory during a visit, by the first way that works: loads and
 * stores through a view of its file, process_vm_writev() and its twin, or an errand.
 */
#ifndef FABRIC_MEMORY_COPY_H
#define FABRIC_MEMORY_COPY_H

#include "memory/transfer.h"
#include "shared/shared.h"

enum copy_result copy_bytes(struct accessor *accessor, enum direction direction,
                            const struct place *place, struct cursor *local, size_t length);

/* Read a word of ordinary memory with no help from its owner. Returns false if that cannot be. */
bool copy_peek(struct accessor *accessor, const struct place *place, uint32_t *word);

/* Unless this returns COPY_DONE, the word is unchanged. */
enum copy_result copy_atomic(struct accessor *accessor, const struct place *place,
                             const struct atomic_op *op, uint64_t *old);

#endif
