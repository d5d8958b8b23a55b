#include "memory/mappings.h"

#include "base/raw.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* The kernel's struct procmap_query, which older headers lack. */
struct query {
    uint64_t size, flags, address;
    uint64_t start, end, rights, page_bytes, file_offset, inode;
    uint32_t major, minor, path_bytes, build_id_bytes;
    uint64_t path, build_id;
};

#define QUERY_REQUEST _IOWR('f', 17, struct query)
#define PAGEMAP_PRESENT (1ULL << 63)
#define PAGEMAP_FILE_OR_SHARED (1ULL << 61)

enum {
    QUERY_READABLE = 1,
    QUERY_WRITABLE = 2,
    QUERY_SHARED = 8,
    READ_BYTES = 1024 /* small, since the kernel formats only what is asked for */
};

bool mappings_open(struct mappings *mappings)
{
    mappings->used = mappings->filled = 0;
    mappings->fd = raw_open("/proc/self/maps", O_RDONLY);
    return mappings->fd >= 0;
}

void mappings_close(struct mappings *mappings)
{
    raw_close(mappings->fd);
}

/* Returns 0, ENOENT if nothing is mapped there, or another error if the ioctl is unsupported. */
static int ask(struct mappings *mappings, struct query *query)
{
    query->size = sizeof(*query);
    return syscall(SYS_ioctl, mappings->fd, QUERY_REQUEST, query) ? errno : 0;
}

bool mappings_are_slow(struct mappings *mappings)
{
    int error = ask(mappings, &(struct query){0});
    return error && error != ENOENT;
}

static char *next_line(struct mappings *mappings)
{
    for (;;) {
        char *line = mappings->text + mappings->used;
        size_t left = mappings->filled - mappings->used;
        char *end = memchr(line, '\n', left);
        if (end) {
            *end = '\0';
            mappings->used += end + 1 - line;
            return line;
        }
        /* The rest of a line that does not fit is part of its path, and can be lost. */
        if (left > sizeof(mappings->text) - READ_BYTES)
            left = sizeof(mappings->text) - READ_BYTES;
        memmove(mappings->text, line, left);
        long bytes = raw_read(mappings->fd, mappings->text + left, READ_BYTES);
        if (bytes <= 0)
            return NULL;
        mappings->used = 0;
        mappings->filled = left + bytes;
    }
}

static struct mapping parse_line(char *line)
{
    struct mapping mapping;
    mapping.start = strtoull(line, &line, 16);
    mapping.end = strtoull(line + 1, &line, 16);
    mapping.is_readable = line[1] == 'r';
    mapping.is_writable = line[2] == 'w';
    mapping.is_shared = line[4] == 's';
    mapping.file_offset = strtoull(line + sizeof(" rwxp"), &line, 16);
    unsigned major = strtoul(line, &line, 16);
    mapping.file_system = makedev(major, strtoul(line + 1, &line, 16));
    mapping.inode = strtoull(line, &line, 10);
    mapping.path = line + strspn(line, " ");
    return mapping;
}

static bool find_by_reading(struct mappings *mappings, uint64_t address, struct mapping *mapping)
{
    for (char *line; (line = next_line(mappings));) {
        if (strtoull(line + strcspn(line, "-") + 1, NULL, 16) > address) {
            *mapping = parse_line(line);
            return mapping->start <= address;
        }
    }
    return false;
}

bool mappings_find(struct mappings *mappings, uint64_t address, struct mapping *mapping)
{
    if (mappings->filled)
        return find_by_reading(mappings, address, mapping);
    memset(mappings->text, 0, PATH_MAX); /* Valgrind does not know that the kernel fills it. */
    struct query query = {
        .address = address, .path_bytes = PATH_MAX, .path = (uintptr_t)mappings->text};
    int error = ask(mappings, &query);
    if (error)
        return error != ENOENT && find_by_reading(mappings, address, mapping);
    *mapping = (struct mapping){.start = query.start,
                                .end = query.end,
                                .file_offset = query.file_offset,
                                .file_system = makedev(query.major, query.minor),
                                .inode = query.inode,
                                .is_readable = query.rights & QUERY_READABLE,
                                .is_writable = query.rights & QUERY_WRITABLE,
                                .is_shared = query.rights & QUERY_SHARED,
                                .path = mappings->text};
    return true;
}

static bool populate(uint64_t address, uint64_t length, bool writable)
{
    uint64_t slack = address % getpagesize();
    return syscall(SYS_madvise, address - slack, length + slack,
                   writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) == 0;
}

static bool is_private_page(uint64_t address)
{
    uint64_t entry = 0;
    int fd = raw_open("/proc/self/pagemap", O_RDONLY);
    if (fd < 0)
        return false;
    syscall(SYS_pread64, fd, &entry, sizeof(entry), address / getpagesize() * sizeof(entry));
    raw_close(fd);
    return (entry & (PAGEMAP_PRESENT | PAGEMAP_FILE_OR_SHARED)) == PAGEMAP_PRESENT;
}

bool mappings_probe(uint64_t address, uint64_t length, bool writable)
{
    return populate(address, 1, writable) && is_private_page(address) &&
           populate(address, length, writable);
}
