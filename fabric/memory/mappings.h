/* Asking the kernel what this process has mapped. */
#ifndef FABRIC_MEMORY_MAPPINGS_H
#define FABRIC_MEMORY_MAPPINGS_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct mapping {
    uint64_t start, end, file_offset, file_system, inode;
    bool is_readable, is_writable, is_shared;
    const char *path; /* lasts until the next call */
};

/* An open /proc/self/maps, which is read from low addresses to high. */
struct mappings {
    int fd;
    size_t used, filled;
    char text[PATH_MAX + 256];
};

/* Returns false without /proc or a spare descriptor. */
bool mappings_open(struct mappings *mappings);
void mappings_close(struct mappings *mappings);

/* Find the mapping that holds @address, which must lie above the one found before. */
bool mappings_find(struct mappings *mappings, uint64_t address, struct mapping *mapping);

/* Whether mappings_find() must read every mapping below the address, as before Linux 6.11. */
bool mappings_are_slow(struct mappings *mappings);

/*
 * Whether the range is certainly mapped with these rights, and starts in anonymous private memory.
 * It faults the pages in, as pinning does, so its cost depends only on the length.
 */
bool mappings_probe(uint64_t address, uint64_t length, bool writable);

#endif
