#include "memory/dmabuf.h"

#include "base/list.h"
#include "base/raw.h"
#include "model/explain.h"
#include "shared/shared.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* Regions in one file share its mapping, so --strict sees when they cover the same bytes. */
struct dmabuf {
    struct node node;
    uint64_t file_system, inode, size;
    char *base;
    unsigned regions;
};

static struct node *dmabufs;

/*
 * A lock on a byte that no file has marks the file as attached, for all processes to see. It
 * belongs to the open file description, so it lasts exactly as long as the mapping.
 */
static struct flock mark(short type)
{
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = INT64_MAX, .l_len = 1};
}

bool dmabuf_is_attached(int fd)
{
    int saved = errno;
    struct flock holder = mark(F_WRLCK);
    /* Only files in memory have seals. A lock on any other might take a network request. */
    bool is_attached = syscall(SYS_fcntl, fd, F_GET_SEALS) >= 0 &&
                       syscall(SYS_fcntl, fd, F_OFD_GETLK, &holder) == 0 &&
                       holder.l_type == F_RDLCK && holder.l_start == INT64_MAX;
    errno = saved;
    return is_attached;
}

/* The program may have left its addresses unmapped, and a touch there must still fault. */
static char *map_apart(int fd, uint64_t size, uint64_t avoided)
{
    char *tries[3], *base = MAP_FAILED; /* At most two can overlap a range of their own size. */
    size_t count = 0;
    while (count < COUNT_OF(tries)) {
        base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (base == MAP_FAILED ||
            ((uintptr_t)base - avoided >= size && avoided - (uintptr_t)base >= size))
            break;
        tries[count++] = base;
    }
    int error = errno;
    while (count)
        munmap(tries[--count], size);
    errno = error;
    return base;
}

/* Returns NULL with errno set. */
static struct dmabuf *dmabuf_create(const char *path, const struct stat *file, uint64_t iova)
{
    struct dmabuf *dmabuf = malloc(sizeof(*dmabuf));
    int fd = dmabuf ? open(path, O_RDWR | O_CLOEXEC) : -1;
    uint64_t size = round_up(file->st_size, getpagesize());
    char *base = fd < 0 ? MAP_FAILED : map_apart(fd, size, iova);
    int error = errno;
    if (base != MAP_FAILED) {
        struct flock lock = mark(F_RDLCK);
        syscall(SYS_fcntl, fd, F_OFD_SETLK, &lock);
    }
    if (fd >= 0)
        close(fd);
    if (base == MAP_FAILED) {
        free(dmabuf);
        errno = error;
        return NULL;
    }
    madvise(base, size, MADV_DONTFORK);
    madvise(base, size, MADV_DONTDUMP);
    *dmabuf = (struct dmabuf){
        .file_system = file->st_dev, .inode = file->st_ino, .size = size, .base = base};
    list_add(&dmabufs, &dmabuf->node);
    return dmabuf;
}

static struct dmabuf *dmabuf_find(const struct stat *file, uint64_t end_offset)
{
    LIST_EACH (struct dmabuf, dmabuf, dmabufs, node)
        if (dmabuf->file_system == file->st_dev && dmabuf->inode == file->st_ino &&
            dmabuf->size >= end_offset)
            return dmabuf;
    return NULL;
}

int dmabuf_attach(const char *call, const struct dmabuf_range *range, struct dmabuf **dmabuf,
                  struct place *place)
{
    char path[32], target[16] = "";
    struct stat file = {0};
    if (syscall(SYS_fstat, range->fd, &file))
        return model_refuse(EBADF, "%s: descriptor %d is not open", call, range->fd);
    snprintf(path, sizeof(path), "/proc/self/fd/%d", range->fd);
    if (readlink(path, target, sizeof(target) - 1) < 0 || !is_memfd_path(target))
        return model_refuse(EINVAL,
                            "%s: descriptor %d is no memfd, which stands for a dma-buf here", call,
                            range->fd);
    uint64_t size = file.st_size;
    if (range->offset > size || range->length > size - range->offset)
        return model_refuse(EINVAL,
                            "%s: %" PRIu64 " bytes at offset %" PRIu64
                            " run past the end of the buffer, which has %" PRIu64,
                            call, range->length, range->offset, size);
    *dmabuf = dmabuf_find(&file, range->offset + range->length);
    if (!*dmabuf && !(*dmabuf = dmabuf_create(path, &file, range->iova - range->offset)))
        return errno == EPERM
                   ? model_refuse(EINVAL, "%s: the memfd is sealed against writing", call)
                   : model_refuse(ENOMEM, "%s: cannot map the memfd: %s", call, strerror(errno));
    (*dmabuf)->regions++;
    *place =
        (struct place){.owner = model_self, .address = (uintptr_t)(*dmabuf)->base + range->offset};
    return 0;
}

void dmabuf_detach(struct dmabuf *dmabuf)
{
    if (--dmabuf->regions)
        return;
    munmap(dmabuf->base, dmabuf->size);
    list_remove(&dmabuf->node);
    free(dmabuf);
}

void dmabufs_after_fork(void)
{
    dmabufs = NULL;
}
