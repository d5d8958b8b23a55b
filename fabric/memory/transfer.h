/* Descriptions of copies and atomics, common to all methods of reaching a peer's memory. */
#ifndef FABRIC_MEMORY_TRANSFER_H
#define FABRIC_MEMORY_TRANSFER_H

#include "base/base.h"
#include "model/state.h"

#include <string.h>
#include <sys/uio.h>

/* The location of some bytes in a process. */
struct place {
    model_id owner;
    uint32_t file; /* an index in shared->files, or 0 for ordinary memory */
    uint64_t address, file_offset;
};

enum {
    MAX_SGE = 32
};

/* A position in a list of local buffers. */
struct cursor {
    const struct iovec *piece;
    size_t offset;
};

enum copy_result {
    COPY_DONE,
    COPY_INTERRUPTED, /* revoked, or the peer is dead or busy: check and start again */
    COPY_FAULT        /* the memory has been unmapped */
};

enum direction {
    TO_PEER,
    FROM_PEER
};

/* Return up to @limit contiguous bytes, and move the cursor past them. Some must be left. */
static inline struct iovec cursor_next(struct cursor *cursor, size_t limit)
{
    while (cursor->offset == cursor->piece->iov_len) {
        cursor->piece++;
        cursor->offset = 0;
    }
    struct iovec run = {(char *)cursor->piece->iov_base + cursor->offset,
                        min_u64(limit, cursor->piece->iov_len - cursor->offset)};
    cursor->offset += run.iov_len;
    return run;
}

static inline void cursor_skip(struct cursor *cursor, size_t length)
{
    while (length)
        length -= cursor_next(cursor, length).iov_len;
}

/* Copy between the cursor's buffers and @flat, which is the peer's side of the transfer. */
static inline void cursor_copy(struct cursor *cursor, enum direction direction, void *flat,
                               size_t length)
{
    for (size_t done = 0; done < length;) {
        struct iovec run = cursor_next(cursor, length - done);
        if (direction == TO_PEER)
            memmove((char *)flat + done, run.iov_base, run.iov_len);
        else
            memmove(run.iov_base, (char *)flat + done, run.iov_len);
        done += run.iov_len;
    }
}

struct atomic_op {
    bool swaps; /* compare and swap, or else fetch and add */
    uint64_t operand, swap;
};

/* Returns the word's old value. */
static inline uint64_t atomic_op_apply(const struct atomic_op *op, void *word)
{
    uint64_t old = op->operand;
    if (!op->swaps)
        return atomic_fetch_add((_Atomic uint64_t *)word, op->operand);
    atomic_compare_exchange_strong((_Atomic uint64_t *)word, &old, op->swap);
    return old;
}

#endif
