/*
 * The libc calls that can take pages from a region. Each is passed on unchanged, so that hooks in
 * libc's code, as UCX and Open MPI install, still see it. Each is also reported (memory/watch.h).
 *
 * A call that cannot fail is reported first, so that no request touches the missing pages.
 */
#include "base/raw.h"
#include "host/host.h"
#include "memory/dmabuf.h"
#include "memory/mappings.h"
#include "memory/watch.h"

#include <stdarg.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#ifndef MADV_DONTNEED_LOCKED
#define MADV_DONTNEED_LOCKED 24
#endif

static struct change change_to(const void *address, size_t length)
{
    return (struct change){watch_latest, (uintptr_t)address, length};
}

MODEL_EXPORT int munmap(void *address, size_t length)
{
    struct change change = change_to(address, length);
    if (change.latest && change.address % getpagesize() == 0 && length <= INT64_MAX)
        watch_lose(change, HOLE_MUNMAP);
    return REAL(munmap)(address, length);
}

MODEL_EXPORT void *mmap(void *address, size_t length, int protection, int flags, int fd,
                        off_t offset)
{
    struct change change = change_to(address, length);
    void *mapped = REAL(mmap)(address, length, protection, flags, fd, offset);
    if (!change.latest || mapped == MAP_FAILED)
        return mapped;
    change.address = (uintptr_t)mapped;
    struct stat file;
    bool replaces = flags & MAP_FIXED;
    if ((flags & (MAP_SHARED | MAP_ANONYMOUS)) == MAP_SHARED && (protection & PROT_WRITE) &&
        (replaces || regions_with_holes) && fstat(fd, &file) == 0)
        watch_map_file(change, replaces, &file, offset);
    else if (replaces)
        watch_lose(change, HOLE_MMAP);
    return mapped;
}

MODEL_EXPORT void *mmap64(void *address, size_t length, int protection, int flags, int fd,
                          off64_t offset) __attribute__((alias("mmap")));

MODEL_EXPORT void *mremap(void *address, size_t old_length, size_t length, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    void *wanted = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(arguments, void *) : NULL;
    va_end(arguments);
    struct change old = change_to(address, old_length);
    void *mapped = REAL(mremap)(address, old_length, length, flags, wanted);
    if (!old.latest || mapped == MAP_FAILED)
        return mapped;
    uint64_t kept = mapped == address ? min_u64(round_up(length, getpagesize()), old_length) : 0;
    watch_lose((struct change){old.latest, old.address + kept, old_length - kept}, HOLE_MREMAP);
    if (flags & MREMAP_FIXED)
        watch_lose((struct change){old.latest, (uintptr_t)mapped, length}, HOLE_MREMAP);
    return mapped;
}

MODEL_EXPORT int madvise(void *address, size_t length, int advice)
{
    struct change change = change_to(address, length);
    int result = REAL(madvise)(address, length, advice);
    /* ENOMEM says that part of the range is not mapped. The advice was applied to the rest. */
    if (!change.latest || (result && errno != ENOMEM))
        return result;
    if (advice == MADV_DONTNEED || advice == MADV_DONTNEED_LOCKED)
        watch_lose(change, HOLE_DONTNEED);
    else if (advice == MADV_REMOVE)
        watch_lose(change, HOLE_REMOVE);
    return result;
}

/* An mprotect() that fails has changed the mappings before the one that stopped it. */
static COLD void report_protections(struct change change)
{
    int saved = errno;
    struct mappings mappings;
    struct mapping mapping;
    if (mappings_open(&mappings)) {
        uint64_t at = change.address, end = at + change.length;
        for (; at < end && mappings_find(&mappings, at, &mapping); at = mapping.end)
            watch_protect((struct change){change.latest, at, min_u64(mapping.end, end) - at},
                          (mapping.is_readable ? PROT_READ : 0) |
                              (mapping.is_writable ? PROT_WRITE : 0));
        mappings_close(&mappings);
    }
    errno = saved;
}

MODEL_EXPORT int mprotect(void *address, size_t length, int protection)
{
    struct change change = change_to(address, length);
    int result = REAL(mprotect)(address, length, protection);
    if (change.latest && !result)
        watch_protect(change, protection);
    else if (change.latest && watch_may_concern(change))
        report_protections(change);
    return result;
}

/* The length of the System V segment that is attached at @address, or 0. */
static size_t segment_length(const void *address)
{
    int saved = errno;
    struct mappings mappings;
    struct mapping mapping;
    size_t length = 0;
    if (mappings_open(&mappings)) {
        if (mappings_find(&mappings, (uintptr_t)address, &mapping) &&
            mapping.start == (uintptr_t)address && !mapping.file_offset &&
            !strncmp(mapping.path, "/SYSV", strlen("/SYSV")))
            length = mapping.end - mapping.start;
        mappings_close(&mappings);
    }
    errno = saved;
    return length;
}

MODEL_EXPORT int shmdt(const void *address)
{
    if (watch_latest)
        watch_lose(change_to(address, segment_length(address)), HOLE_SHMDT);
    return REAL(shmdt)(address);
}

MODEL_EXPORT void *shmat(int id, const void *address, int flags)
{
    uint64_t latest = watch_latest;
    void *mapped = REAL(shmat)(id, address, flags);
    if (latest && (flags & SHM_REMAP) && mapped != MAP_FAILED)
        watch_lose((struct change){latest, (uintptr_t)mapped, segment_length(mapped)}, HOLE_SHMAT);
    return mapped;
}

/* @file is the status from before the truncation. */
static int report_size(int result, uint64_t latest, struct stat *file, off_t size)
{
    if (latest && !result && size < file->st_size) {
        file->st_size = size;
        watch_truncate(latest, file);
    }
    return result;
}

/* A dma-buf keeps its size, so the memfd that stands for one cannot shrink. */
static int refuse_to_shrink(void)
{
    errno = EINVAL;
    return -1;
}

static bool is_dmabuf_at(const char *path, const struct stat *file)
{
    int fd = S_ISREG(file->st_mode) && !file->st_nlink ? raw_open(path, O_RDONLY) : -1;
    if (fd < 0)
        return false;
    bool is_attached = dmabuf_is_attached(fd);
    raw_close(fd);
    return is_attached;
}

MODEL_EXPORT int ftruncate(int fd, off_t size)
{
    uint64_t latest = watch_latest;
    struct stat file;
    if (fstat(fd, &file))
        return REAL(ftruncate)(fd, size);
    if (size < file.st_size && dmabuf_is_attached(fd))
        return refuse_to_shrink();
    return report_size(REAL(ftruncate)(fd, size), latest, &file, size);
}

MODEL_EXPORT int truncate(const char *path, off_t size)
{
    uint64_t latest = watch_latest;
    struct stat file;
    if (stat(path, &file))
        return REAL(truncate)(path, size);
    if (size < file.st_size && is_dmabuf_at(path, &file))
        return refuse_to_shrink();
    return report_size(REAL(truncate)(path, size), latest, &file, size);
}

MODEL_EXPORT int ftruncate64(int fd, off64_t size) __attribute__((alias("ftruncate")));
MODEL_EXPORT int truncate64(const char *path, off64_t size) __attribute__((alias("truncate")));
