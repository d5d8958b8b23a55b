/*
 * Stores into a peer's memory that cannot happen once the remote access has been revoked.
 *
 * A thread that is suspended inside memcpy() would finish it on waking, long after the region was
 * deregistered. So the test and the stores form one restartable sequence (rseq): if the thread is
 * preempted, the kernel sends it back to the test. That needs x86-64 and glibc 2.35; elsewhere the
 * test is made only once. Every function returns false if the access has been revoked.
 */
#ifndef FABRIC_MEMORY_GUARD_H
#define FABRIC_MEMORY_GUARD_H

#include "memory/transfer.h"
#include "shared/shared.h"

enum {
    TAIL_BYTES = sizeof(uint64_t),
    STRING_MOVE_BYTES = 768,     /* A longer copy need not fetch the cache lines that it fills. */
    VIEW_PIECE_BYTES = 256 << 10 /* a revoked access is noticed between pieces */
};

bool guarded_copy(struct accessor *accessor, char *to, const char *from, size_t length);

/* Store up to TAIL_BYTES after all earlier stores, the last of them exactly once. */
bool guarded_tail(struct accessor *accessor, char *to, const char *from, size_t length);

/*
 * Store @length bytes so that whoever sees any of the last eight also sees all before them. If this
 * returns false, the last byte has not been stored.
 */
bool store_tail_last(struct accessor *accessor, struct cursor *source, char *target, size_t length);

#endif
