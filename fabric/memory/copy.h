/*
 * Moving bytes to and from a peer's memory during a visit, by the first way that works: loads and
 * stores through a view of its file, process_vm_writev() and its twin, or an errand.
 */
#ifndef FABRIC_MEMORY_COPY_H
#define FABRIC_MEMORY_COPY_H

#include "memory/keys.h"

#include <string.h>
#include <sys/uio.h>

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
    COPY_INTERRUPTED, /* revoked, or the peer has gone or cannot help now: check and start again */
    COPY_FAULT        /* the memory has been unmapped */
};

enum direction {
    TO_PEER,
    FROM_PEER
};

/* Up to @limit contiguous bytes at the cursor, which moves past them. There must be some. */
static inline struct iovec cursor_next(struct cursor *cursor, size_t limit)
{
    while (cursor->offset == cursor->piece->iov_len) {
        cursor->piece++;
        cursor->offset = 0;
    }
    struct iovec run = {(char *)cursor->piece->iov_base + cursor->offset,
                        smaller(limit, cursor->piece->iov_len - cursor->offset)};
    cursor->offset += run.iov_len;
    return run;
}

/* Copy between the cursor and contiguous memory that stands for the peer. */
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

/*
 * Store @length bytes so that whoever sees any of the last eight also sees all before them.
 * Returns false if the visit has been revoked, in which case the last has not been stored.
 */
bool store_tail_last(struct visitor *visitor, struct cursor *source, char *target, size_t length);

enum copy_result copy_bytes(struct visitor *visitor, enum direction direction,
                            const struct place *place, struct cursor *local, size_t length);

/* Read a word of ordinary memory with no help from its owner. Returns false if that cannot be. */
bool copy_peek(struct visitor *visitor, const struct place *place, uint32_t *word);

struct atomic_op {
    bool swaps; /* compare and swap, or else fetch and add */
    uint64_t operand, swap;
};

/* Returns the word's old value. */
uint64_t atomic_op_apply(const struct atomic_op *op, void *word);

/* Unless this returns COPY_DONE, the word is unchanged. */
enum copy_result copy_atomic(struct visitor *visitor, const struct place *place,
                             const struct atomic_op *op, uint64_t *old);

#endif
