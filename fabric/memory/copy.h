/*
 * Copying to and from a peer's memory during a remote access. It uses the first method that works:
 * a mapping of the peer's file, process_vm_writev() or process_vm_readv(), or a proxy request.
 */
#ifndef FABRIC_MEMORY_COPY_H
#define FABRIC_MEMORY_COPY_H

#include "memory/transfer.h"
#include "shared/shared.h"

enum copy_result copy_bytes(struct accessor *accessor, enum direction direction,
                            const struct place *place, struct cursor *local, size_t length);

/* Read a word of a peer's memory through the kernel. Returns false if that is not possible. */
bool copy_peek(struct accessor *accessor, const struct place *place, uint32_t *word);

/* Unless this returns COPY_DONE, the word is unchanged. */
enum copy_result copy_atomic(struct accessor *accessor, const struct place *place,
                             const struct atomic_op *op, uint64_t *old);

#endif
