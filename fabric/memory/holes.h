/*
 * Holes: the parts of a region that have lost their pages since they were registered.
 *
 * A card would go on using the old pages. This device pins none, so a request that touches a hole
 * fails, and is reported as a mistake. A hole that is never touched is not a mistake.
 *
 * A region's holes are a list in the shared file, because peers check its key. Only the owner
 * changes the list. It then advances the key's generation, which makes readers start again.
 */
#ifndef FABRIC_MEMORY_HOLES_H
#define FABRIC_MEMORY_HOLES_H

#include "model/explain.h"
#include "model/mistakes.h"
#include "shared/shared.h"

enum hole_cause {
    /* The address no longer maps the pages: */
    HOLE_MUNMAP,
    HOLE_MMAP,
    HOLE_MREMAP,
    HOLE_SHMDT,
    HOLE_SHMAT,
    HOLE_FREE,
    HOLE_REALLOC,
    HOLE_TRIM,
    /* The pages have been discarded: */
    HOLE_DONTNEED,
    HOLE_REMOVE,
    HOLE_TRUNCATE,
    /* The pages are still there, but protected: */
    HOLE_READ_ONLY,
    HOLE_NO_ACCESS
};

/* Sets of causes. */
enum {
    HOLES_UNMAPPED = (1 << HOLE_DONTNEED) - 1,
    HOLES_PROTECTED = 1 << HOLE_READ_ONLY | 1 << HOLE_NO_ACCESS,
    HOLES_ALL = (2 << HOLE_NO_ACCESS) - 1
};

struct hole {
    uint64_t start, end; /* addresses in the owner */
    enum hole_cause cause;
};

/* A card keeps working after mprotect(), so report that as the fabric's limit, not a mistake. */
#define HOLE_REPORT(cause, ...)                                                   \
    (HOLES_PROTECTED >> (cause)&1                                                 \
         ? model_complain("the fabric cannot do what a card would: " __VA_ARGS__) \
         : model_mistake(MISTAKE_REMAPPED, __VA_ARGS__))

/* How many of this process's regions have holes. */
extern _Atomic uint32_t regions_with_holes;

/* Whether the range meets a hole in the region or window. If so, and @hole is given, fill it in. */
bool holes_find(struct key_record *record, uint64_t address, uint64_t length, bool writes,
                struct hole *hole);

/* What happened to the pages, such as "unmapped by munmap". */
const char *hole_history(enum hole_cause cause);

/*
 * A small SEND waits in a ring, and its buffer may lose its pages meanwhile. The first function
 * tells whether the first @bytes of @buffer have, and if so flags @wc. That is a mistake only if
 * the program polls the completion, so the second reports polled ones and clears their flags.
 */
bool holes_drop_payload(const struct ibv_sge *buffer, uint32_t bytes, struct ibv_wc *wc);
void holes_report_dropped_payloads(struct ibv_wc *wc, int count);

/* These two are for the owner, one thread at a time. The first returns whether the hole is new. */
bool holes_add(struct key_record *region, struct hole hole);
void holes_remove(struct key_record *region, uint64_t start, uint64_t end, unsigned causes);

#endif
