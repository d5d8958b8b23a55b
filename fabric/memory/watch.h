/*
 * This process's regions by address, so that a change to its mappings leaves holes (holes.h) in
 * those that it touches. host/mapping.c and host/allocator.c report the changes.
 *
 * A report may come from a signal handler, from inside an allocator, or from the device under any
 * of its locks. So it allocates nothing, keeps errno, and takes one lock, whose holder never waits.
 */
#ifndef FABRIC_MEMORY_WATCH_H
#define FABRIC_MEMORY_WATCH_H

#include "base/intervals.h"
#include "memory/holes.h"
#include "memory/transfer.h"

#include <sys/stat.h>

struct watch {
    struct interval range;
    uint64_t serial;
    uint32_t key;
    struct place place;
    bool is_writable;
    bool is_shared; /* some of it lies in a shared mapping */
};

/* Start once the key is granted, with all but the serial filled in. */
void watch_start(struct watch *watch);
void watch_stop(struct watch *watch);

/*
 * The serial of the latest region, or 0 while there is none. Read it before a change and report it
 * after: by then another thread may have registered new memory at the same address.
 */
extern _Atomic uint64_t watch_latest;

/* A change to the pages that hold some bytes. It concerns the regions up to @latest. */
struct change {
    uint64_t latest, address, length;
};

/* False only if the change touches no region. It takes no lock and makes no system call. */
bool watch_may_concern(struct change change);

/* When these return, no request that the change forbids is still under way. */
void watch_lose(struct change change, enum hole_cause cause);
void watch_protect(struct change change, int protection);

/* @file has been mapped there, shared and writable. If it was there before, so are the pages. */
void watch_map_file(struct change change, bool replaces, const struct stat *file, uint64_t offset);

/* @file has been given a smaller size. */
void watch_truncate(uint64_t latest, const struct stat *file);

void watches_after_fork(void);

#endif
