/*
 * This process's regions by address, so that a change to its mappings leaves holes (holes.h) in the
 * regions that it touches. libc/mapping.c and libc/allocator.c report the changes.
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
 * The serial number of the newest region, or 0 if there is none. Read it before making a change,
 * and pass it with the report: by then another thread may have registered the same address anew.
 */
extern _Atomic uint64_t watch_latest;

/* A change to the pages of an address range. It affects regions with serials up to @latest. */
struct change {
    uint64_t latest, address, length;
};

/* False only if the change touches no region. It takes no lock and makes no system call. */
bool watch_may_concern(struct change change);

/* When these return, no request that the change forbids is still under way. */
void watch_lose(struct change change, enum hole_cause cause);
void watch_protect(struct change change, int protection);

/* @file has been mapped shared and writable. Mapping it back where it was removes the hole. */
void watch_map_file(struct change change, bool replaces, const struct stat *file, uint64_t offset);

/* @file has been given a smaller size. */
void watch_truncate(uint64_t latest, const struct stat *file);

void watches_after_fork(void);

#endif
